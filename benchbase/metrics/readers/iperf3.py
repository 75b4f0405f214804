"""The reader of iperf3. The headline is what the receiver got, since a sender counts its buffers."""

import re
from collections import defaultdict
from typing import Any

from benchbase.metrics.numbers import in_text
from benchbase.metrics.readers.embedded_json import json_with, split_json
from benchbase.metrics.readers.parsing import (
    Failed,
    cut_at,
    cut_short,
    fail_on,
    first,
    recognize,
    split_by_stages,
)
from benchbase.metrics.reading import Quantity, Reading, Sizes

WANTS = "what an iperf3 client prints, best with --json"
_CONNECTING = r"Connecting to host \S+ port \d"
_HEADER = r"\[ ID\](?:\[Role\])? Interval +Transfer"
_STREAMED_START = r'^\{"event": ?"start", ?"data".*"(connected|test_start)"'
# --title and --timestamps put their own text before a row.
_TOTAL = re.compile(
    r"\[( *\d+|SUM)\](?:\[([TR]X)-C\])? +[\d.]+-[\d.]+ +sec +\S+ \w+ +"
    r"([\d.]+ [KMGT]?(?:bits|Bytes))/sec.{0,80} (sender|receiver) *$",
    re.MULTILINE,
)
_USUAL_TCP_BLOCK_BYTES = 128 * 1024


def split(text: str) -> list[str]:
    if re.search(_STREAMED_START, text, re.MULTILINE):
        return split_by_stages(text, _STREAMED_START)
    if '"intervals"' in text:
        return split_json(text)
    # A launch that cannot connect prints only its error, which is not that of the one before.
    closings = re.finditer(r"iperf Done\.|iperf3: error - .*", text)
    launches = cut_at(text, [closing.end() for closing in closings])
    return [piece for launch in launches for piece in split_by_stages(launch, _CONNECTING)]


def read(text: str) -> Reading:
    if reports := json_with(text, "intervals", "end"):
        return _of_json(reports[0])
    streamed = {record["event"]: record["data"] for record in json_with(text, "event", "data")}
    if "error" in streamed or "test_start" in (streamed.get("start") or ()):  # of --json-stream
        return _of_json({"intervals": [], **streamed})
    # A server that shares the log says this when it is stopped afterwards.
    fail_on(r"iperf3: (?:error - |interrupt - (?!the server has terminated))(.*)", text)
    recognize(f"{_HEADER}|{_CONNECTING}", text)
    return _of_text(text.partition("Server output:")[0])  # --get-server-output


def _of_text(text: str) -> Reading:
    totals: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for stream, role, rate, side in _TOTAL.findall(text):
        in_binary_units = rate.replace("Bytes", "iB").replace(" iB", " B")  # iperf3's are of 1,024
        totals[role or "TX", side][stream] = in_text(f"{in_binary_units}/s", "bit/s", ".").value
    connections = len(re.findall(r"\] local \S+ port \d+ connected", text))
    is_both_ways = "[Role]" in text or "[RX-C]" in text
    streams = connections // 2 if "[TX-C]" in text else connections
    streams = streams or len(totals["TX", "sender"].keys() - {"SUM"})

    def total(role: str, side: str) -> float:
        rates = totals[role, side]
        if "SUM" in rates:
            return rates["SUM"]
        if len(rates) != 1 or streams > 1:
            raise cut_short(f"the {side}'s total")
        return next(iter(rates.values()))

    if not total("TX", "sender"):
        raise Failed("it has no total from the sender, as when it is interrupted")
    reverse = total("RX", "receiver") if is_both_ways else None
    metrics = _rates(total("TX", "receiver"), total("TX", "sender"), reverse)
    protocol = "UDP" if re.search(r"Jitter +Lost/Total", text) else "TCP"
    is_reverse = "Reverse mode, remote host" in text
    sizes = _sizes(protocol, streams, is_reverse, is_both_ways)
    return Reading(metrics, sizes=sizes, sizes_are_partial=True)  # it does not show -b or -l


def _rates(
    received: float, sent: float, reverse: float | None, samples: int = 1
) -> dict[str, Quantity]:
    if not received or reverse == 0:
        raise Failed("nothing was received" + (" in reverse" if received else ""))
    metrics = {
        "received": Quantity(received, "bit/s", samples=samples),
        "sent": Quantity(sent, "bit/s", gates=False),
    }
    if reverse is not None:
        metrics["received_reverse"] = Quantity(reverse, "bit/s")
    return metrics


def _sizes(protocol: str, streams: int, is_reverse: bool, is_both_ways: bool) -> Sizes:
    one_way = "reverse" if is_reverse else "forward"
    direction = "both" if is_both_ways else one_way
    return {"protocol": protocol, "streams": streams, "direction": direction}


def _of_json(report: dict[str, Any]) -> Reading:
    if report.get("error"):
        raise Failed(report["error"])
    start = report["start"]
    end = report["end"]
    test = start["test_start"]
    udp = end.get("sum", {})
    sent = (end.get("sum_sent") or end["sum"])["bits_per_second"]
    if "sum_received" in end:
        received = end["sum_received"]["bits_per_second"]
    else:  # for UDP, older releases give only the sender's rate
        received = sent * (1 - udp["lost_percent"] / 100)
    reverse = end.get("sum_received_bidir_reverse", {}).get("bits_per_second")
    if reverse is None and len(end.get("streams", ())) == 2 * test["num_streams"]:
        # The first releases with --bidir write the sums of both directions under the same keys.
        outward = end["streams"][: test["num_streams"]]
        inward = end["streams"][test["num_streams"] :]
        sent = _sum_of(outward, "sender")
        received = _sum_of(outward, "receiver")
        reverse = _sum_of(inward, "receiver")
    samples = sum(not interval["sum"].get("omitted") for interval in report["intervals"]) or 1
    metrics = _rates(received, sent, reverse, samples)
    if (count := end.get("sum_sent", {}).get("retransmits")) is not None:
        metrics["retransmits"] = Quantity(count, better="lower", gates=False)
    if "jitter_ms" in udp:
        metrics["jitter"] = Quantity(udp["jitter_ms"], "ms", gates=False)
        metrics["lost"] = Quantity(udp["lost_percent"], "%", "lower", gates=False)
    sizes = _sizes(
        test["protocol"],
        test["num_streams"],
        is_reverse=test.get("reverse"),
        is_both_ways=reverse is not None,
    )
    if test.get("target_bitrate"):
        sizes["target_bitrate"] = test["target_bitrate"]
    # UDP's block follows the path's MTU, so it may differ between like runs.
    block_bytes = test.get("blksize", _USUAL_TCP_BLOCK_BYTES)
    if test["protocol"] == "TCP" and block_bytes != _USUAL_TCP_BLOCK_BYTES:
        sizes["block_bytes"] = block_bytes
    return Reading(
        metrics,
        sizes=sizes,
        sizes_are_partial="target_bitrate" not in test,
        date=start.get("timestamp", {}).get("timesecs"),
        host=first(r"^\S+ (\S+)", start.get("system_info", "")),
    )


def _sum_of(streams: list[dict[str, Any]], side: str) -> float:
    return sum(float((stream.get(side) or stream["udp"])["bits_per_second"]) for stream in streams)
