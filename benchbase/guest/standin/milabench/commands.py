"""Commands describe themselves as layers, from the inside out. The dispatcher makes the words."""

from __future__ import annotations

import os
from typing import Any

from milabench import NotCarriedOver

Layer = dict[str, Any]


class Command:
    def __init__(self, pack_or_exec: Any, *words: Any, **options: Any) -> None:
        self.exec = pack_or_exec if isinstance(pack_or_exec, Command) else None
        self.pack: Any = self.exec.pack if self.exec else pack_or_exec
        self._words = words
        self._options = options

    def set_run_options(self, **options: Any) -> Command:
        self._options.update(options)
        return self

    def use_stdout(self) -> Command:
        return self.set_run_options(use_stdout=True)

    @property
    def options(self) -> dict[str, Any]:
        return {**(self.exec.options if self.exec else {}), **self._options}

    def layer(self) -> Layer:
        return {"kind": "words", "words": self._words}

    def chain(self) -> list[Command]:
        return [*(self.exec.chain() if self.exec else ()), self]


class CmdCommand(Command):
    pass


class WrapperCommand(Command):
    pass


class VoidCommand(Command):
    pass


class SimpleCommand(Command):
    def layer(self) -> Layer:
        return {"kind": "words", "words": [*self.pack.argv, *self._words]}


class PackCommand(Command):
    def __init__(self, pack: Any, *words: Any, lazy: bool = False, **options: Any) -> None:
        first = str(words[0]) if words else ""
        has_script = first.startswith("/") and pack.source_of(first).exists()
        self.script = first if has_script else pack.main_script
        self.lazy = lazy
        arguments = words[1:] if has_script else words
        super().__init__(pack, *arguments, **options)

    def layer(self) -> Layer:
        path = self.pack.dirs.code / self.script
        script = ["-m", self.script] if self.pack.source_of(path).is_dir() else [path]
        return {
            "kind": "script",
            "words": [*script, *(self.pack.argv if self.lazy else self._words)],
        }


class VoirCommand(Command):
    def layer(self) -> Layer:
        if self._words:
            raise NotCarriedOver("options for voir itself; put them under the entry's voir key")
        return {"kind": "voir", "words": []}


class ActivatorCommand(Command):
    """Every job has its environment active already."""


class WorkingDir(Command):
    def __init__(self, command: Command, **options: Any) -> None:
        super().__init__(command, cwd=command.pack.working_directory, **options)


class TorchrunAllGPU(Command):
    def __init__(
        self, executor: Command, *words: Any, module: bool = False, **options: Any
    ) -> None:
        super().__init__(executor, *words, **options)
        self.binfolder = self.pack.config["dirs"]["venv"]

    @property
    def executable(self) -> str:
        return f"{self.binfolder}/bin/benchrun"

    def should_wrap(self) -> bool:
        config = self.pack.config
        return bool(len(config.get("devices", ())) > 1 or config.get("num_machines", 1) > 1)

    def layer(self) -> Layer:
        if not self.should_wrap():
            return {"kind": "words", "words": []}
        executable = (
            None if os.path.basename(self.executable) == "benchrun" else str(self.executable)
        )
        return {"kind": "torchrun", "words": self._words, "executable": executable}


class ForeachNode(Command):
    """srun starts the same command on every node."""

    def __init__(self, executor: Command, use_docker: bool = True, **options: Any) -> None:
        Command.__init__(self, executor, **options)


class TorchrunAllNodes(ForeachNode):
    def __init__(self, executor: Command, *words: Any, **options: Any) -> None:
        super().__init__(self.make_base_executor(TorchrunAllGPU, executor, *words, **options))

    @staticmethod
    def make_base_executor(kind: Any, executor: Command, *words: Any, **options: Any) -> Any:
        return kind(executor, *words, **options)


class AccelerateAllNodes(ForeachNode):
    def layer(self) -> Layer:
        config = self.pack.config
        if len(config.get("devices", ())) < 2 and config.get("num_machines", 1) < 2:
            return {"kind": "words", "words": []}
        argv = config.get("argv")
        threads = (argv.get("--cpus_per_gpu") if isinstance(argv, dict) else None) or 4
        deepspeed = ["--use_deepspeed", "--deepspeed_multinode_launcher=standard", "--zero_stage=2"]
        words = [
            "--mixed_precision=bf16",
            "--dynamo_backend=no",
            *(deepspeed if config.get("use_deepspeed") else ["--multi_gpu"]),
            f"--gradient_accumulation_steps={config.get('gradient_accumulation_steps', 1)}",
            f"--num_cpu_threads_per_process={threads}",
        ]
        return {"kind": "accelerate", "words": words}


class _Absent(Command):
    def __init__(self, *_: Any, **__: Any) -> None:
        raise NotCarriedOver(f"milabench.commands.{type(self).__name__}")


class ListCommand(_Absent):
    pass


class SSHCommand(_Absent):
    pass


class DockerRunCommand(_Absent):
    pass


class AccelerateLaunchCommand(_Absent):
    pass


TorchRunCommand = TorchrunAllGPU
