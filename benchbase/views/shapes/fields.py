"""The fields of internal records that the public JSON shows.

A record is named by its module and class. A field that is not listed here stays inside, so a
record can grow without changing what programs read.
"""

PUBLIC_FIELDS = {
    "analysis.changes:Change": (
        "verdict reason_code reason ratio ci repeats_needed night_noise base new units better "
        "gates min_effect metrics slower_alone metric plausible"
    ),
    "analysis.conditions:Fault": "verdict message",
    "analysis.conditions:GpuCondition": "host device name before after faults",
    "analysis.expectations:Miss": "metric value limit reference units message",
    "analysis.fleet.evidence:NodeReason": (
        "verdict kind benchmark metric device peer value reference units shortfall message is_mild"
    ),
    "analysis.fleet.links:Link": "nodes verdict reason",
    "analysis.fleet.verdicts:NodeVerdict": "verdict hardware reasons compared",
    "analysis.gate:Gate": "passed reasons",
    "analysis.gate:Objection": "kind message benchmark metric node device",
    "analysis.history:LastingChange": ("index run ratio before after verdict differences"),
    "analysis.history:Timeline": (
        "runs values changes outliers unconfirmed units benchmark hardware arguments better gates "
        "times failed metrics nodes moved_nodes"
    ),
    "analysis.places:SlowerAlone": "node device ratio others is_proven gates",
    "analysis.profiles:Growth": ("name file line called_from growth base_s new_s"),
    "analysis.profiles:Shift": "unit functions operators",
    "analysis.results:Estimate": "value ci units better",
    "analysis.results:Laggard": ("name value shortfall node device verdict metric"),
    "analysis.scaling:ScalingResult": "units same_arguments steps",
    "analysis.scaling:ScalingStep": ("benchmark nodes ranks value speedup ci efficiency"),
    "core.machine:Condition": (
        "corrected_errors uncorrected_errors remapped_rows remap_pending remap_failed pcie_width "
        "pcie_full_width nvlinks power_limit_w"
    ),
    "core.machine:Device": ("index uuid name memory_bytes selector capability partition"),
    "core.machine:Machine": (
        "host cpu cpu_count memory_bytes system arch driver devices nodes partition features cuda"
    ),
    "doctor.check:Check": "check status detail",
    "experiments.diagnosis:Culprit": "package good bad ratio",
    "experiments.diagnosis:Diagnosis": (
        "benchmark cause message reason_code ratio culprits comparisons skipped commit subject "
        "files suspects profile"
    ),
    "experiments.nightly.findings:Finding": (
        "verdict detail baseline differences suspect metrics ratio mended_within last_good "
        "open_since hosts cause cause_code remedy warnings log log_tail bisect nodes "
        "lagging_nodes absent_nodes better recheck"
    ),
    "metrics.reading:Curve": "along x_units units points",
    "models.batch:Largest": "benchmark batch_size room_mib memory_mib",
    "models.batch:Line": "sizes fixed_mib mib_per_sample error",
    "models.batch:Lines": "benchmarks error error_p90",
    "site.pages:Published": "index answer pages written",
    "store.imports:ImportedResult": "file outcome run date message result",
    "store.ledger:Attempt": "run started ended outcome problem",
    "store.ledger:SlowNode": (
        "node metric device value reference units against peer is_link latest is_stale"
    ),
    "store.tuned:Tuned": ("benchmark scope hardware code context settings gain run time"),
    "tuning.confirm:Confirmation": "values dropped winner gain is_better verdict",
    "tuning.inside:InsideTuning": (
        "benchmark scope before after units stored verdict builds_on values search run result_file"
    ),
}
