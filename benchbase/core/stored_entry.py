"""A suite entry as a run stores it."""

from typing import Any

SCALING_FAMILY = "@scaling"
VARIANT = "@variant"
_SEARCH = "@search"


class StoredEntry(dict[str, Any]):
    """The stored keys of an entry, with a typed property for each that readers of runs need.

    It remains a mapping because any other key is the benchmark's own, and must be kept. milabench's
    suites may use one of our keys for something else, and the property is then empty. Keys that
    begin with `@` were added by benchbase, and not written in the suite.
    """

    def _mapping(self, key: str) -> dict[str, Any]:
        value = self.get(key)
        return value if isinstance(value, dict) else {}

    def name_or(self, label: str) -> str:
        """Return its name in the suite, which differs from its label in a run if it is a variant."""
        return str(self.get("name", label))

    def selectors(self, name: str) -> list[str]:
        """Return its group and its tags, by which --select finds it."""
        return [self.get("group", name), *self.get("tags", ())]

    @property
    def definition(self) -> str | None:
        """The folder of its code, if it has one."""
        return self.get("definition")

    @property
    def env(self) -> dict[str, str | None]:
        return self._mapping("env")

    @property
    def slurm(self) -> dict[str, Any]:
        return self._mapping("slurm")

    @property
    def tuned(self) -> dict[str, Any] | None:
        """The tuned settings that it ran with, by scope."""
        return self.get("tuned")

    @property
    def weight(self) -> float:
        weight = self.get("weight", 1.0)
        return float(weight) if isinstance(weight, int | float) else 1.0

    @property
    def counts_in_milabench_score(self) -> bool:
        return bool(self.get("enabled", True)) and "weight" in self

    @property
    def dataset_samples(self) -> int | None:
        return self.get("dataset_samples")

    @property
    def max_batch_size(self) -> int | None:
        return self.get("max_batch_size")

    @property
    def rules(self) -> dict[str, dict[str, Any]]:
        """The rules under `metrics`, by the name of the metric that each gives."""
        rules = self._mapping("metrics")
        return rules if all(type(rule) is dict for rule in rules.values()) else {}

    def has_printed_units(self, metric: str) -> bool:
        """Say whether a metric is in whatever units its program printed, which may change."""
        rule = self.rules.get(metric)
        return rule is not None and not rule.get("units") and not rule.get("given")

    @property
    def expect(self) -> dict[str, dict[str, Any]]:
        """The limits on each metric."""
        return self._mapping("expect")

    @property
    def thresholds(self) -> dict[str, float]:
        """The least change that counts in each metric, as a share."""
        given = self._mapping("thresholds")
        return {name: share for name, share in given.items() if type(share) is float and share >= 0}

    @property
    def judged_names(self) -> set[str]:
        """The metrics that have a limit or a threshold."""
        return {*self.expect, *self._mapping("thresholds")}

    @property
    def allows_a_skip(self) -> bool:
        # milabench's suites say it with the second key.
        return self.get("may_skip") is True or bool(self.get("requires_capabilities"))

    @property
    def validations(self) -> list[str]:
        return self.get("validations") or []

    def usage_threshold(self, name: str) -> float | None:
        """Return a setting of milabench's `usage` validation, such as `gpu_load_threshold`."""
        usage = self._mapping("validation").get("usage")
        threshold = usage.get(name) if isinstance(usage, dict) else None
        return threshold if isinstance(threshold, int | float) else None

    @property
    def runs_in_pairs(self) -> bool:
        return self._mapping("plan").get("method") == "pairs"

    @property
    def nodes(self) -> int:
        """How many nodes each of its jobs asks for."""
        return int(max(self._mapping("mpi").get("nodes", 1), self.get("num_machines", 1)))

    @property
    def ranks_per_node(self) -> int:
        return self._mapping("mpi").get("ranks_per_node") or 1

    @property
    def may_be_judged_by_wall_time(self) -> bool:
        """Whether it need give no rate, because it is a command or a search inside a model."""
        return bool(self.get("command")) or _SEARCH in self

    @property
    def is_variant(self) -> bool:
        """Whether a tuner, ab or bisect made it."""
        return VARIANT in self

    @property
    def scaling_family(self) -> str | None:
        """The name that it shares with the entries that a matrix made over nodes or ranks."""
        return self.get(SCALING_FAMILY)
