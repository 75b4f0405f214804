"""The nightly's open alarms on the site, each with what to do next."""

from collections.abc import Sequence

from benchbase.experiments.nightly.records import OpenAlarm
from benchbase.views.alarms import accept_step, alarm_notice, can_be_accepted, steps_to_the_cause
from benchbase.views.document import Block, Notice
from benchbase.views.links import Links


def open_alarm_notice(
    alarm: OpenAlarm, last_night: str | None, options: Sequence[str], links: Links
) -> Notice:
    """`options` are added to each command, so that it finds the base."""
    name, finding = alarm.benchmark, alarm.finding
    steps: list[Block] = [] if alarm.night == last_night else ["The last night did not check it."]
    steps += steps_to_the_cause(name, finding, alarm.night, options)
    if can_be_accepted(finding):
        steps.append(accept_step([name], alarm.night, options))
    else:
        steps.append("The alarm closes with the next night in which it passes.")
    return alarm_notice(name, finding, alarm.night, steps, links)
