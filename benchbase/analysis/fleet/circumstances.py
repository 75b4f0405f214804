"""Numbers that stand beside results and are none: more of them is neither faster nor slower."""

import re
import unicodedata

from benchbase.metrics.units import parse_unit

_UNITS = re.compile(r"(?i)(°|º|deg(rees?)?\.? ?)?[cf]|°|celsius|fahrenheit|[mk]?w(atts?)?|m?v|rpm")
_OF_THE_CLIMATE = {"temp", "temps", "temperature", "temperatures", "thermal", "humidity", "inlet"}
_OF_THE_CHASSIS = {"ambient", "power", "watt", "watts", "voltage", "fan", "fans", "uptime"}
_OF_USE = {"util", "utilization", "utilisation", "usage", "used"}
_OF_SOFTWARE = {"version", "driver", "firmware", "bios", "vbios", "pid"}
_WORDS = _OF_THE_CLIMATE | _OF_THE_CHASSIS | _OF_USE | _OF_SOFTWARE


def is_circumstance(name: str, units: str) -> bool:
    """Tell a temperature, a power draw or the like from a speed, by its units or else its name."""
    if _UNITS.fullmatch(unicodedata.normalize("NFKC", units).strip()):
        return True
    if parse_unit(units).nature or "/" in name or "/" in units:
        return False
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    is_a_speed = words & {"per", "flop", "flops", "mfu", "bandwidth", "bw", "time", "latency"}
    return bool(words & _WORDS) and not is_a_speed
