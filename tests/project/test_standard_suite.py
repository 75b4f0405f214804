import pytest

BRIEF = ["--override", "*.argv.--seconds=1"]


def test_compute_communication_and_loading(standard):
    selection = ["--select", "matmul,allreduce,dataloader", "--override", "_matmul.argv.--size=256"]
    results = standard.json("run", *selection, *BRIEF)["benchmarks"]
    assert (results["matmul"]["units"], results["matmul"]["sizes"]) == ("TFLOP/s", {"size": 256})
    assert results["matmul-tf32"]["status"] == "skipped" and results["dataloader"]["value"] > 0
    assert results["allreduce"]["metrics"]["bandwidth_4KiB"]["value"] > 0


def test_ddp_counts_its_throughput_once_and_hears_every_rank(standard):
    small = ["--override", "resnet18.argv.--batch-size=2"]
    result = standard.json("run", "--run", "ddp", "--select", "resnet18-ddp", *small, *BRIEF)[
        "benchmarks"
    ]["resnet18-ddp"]
    records = [
        event for event in standard.events("resnet18-ddp.0", "ddp") if event["event"] == "data"
    ]
    assert {event.get("rank", 0) for event in records if "loss" in event["data"]} == {0, 1}
    assert result["samples"] == sum("rate" in event["data"] for event in records) == 6
    assert result["total"] == result["value"] and result["sizes"]["ranks"] == 2


def test_a_model_that_does_not_learn_fails(standard):
    frozen = ["--override", "resnet18: {argv: {--batch-size: 2, --learning-rate: 0}}"]
    assert (
        "did not learn"
        in standard.bench("run", "--select", "resnet18", *frozen, *BRIEF, expect=1).err
    )


def test_inference_with_weights_from_the_hub_and_from_a_folder(standard):
    tiny = "whisper: {argv: {--model: openai/whisper-tiny}}\n"
    tiny += "gpt2-generate: {argv: {--model: distilbert/distilgpt2}}"
    words = ["--override", tiny, "--override", "*.argv.--new-tokens=4", *BRIEF]
    prepared = standard.bench("prepare", "--select", "inference", *words, expect=None)
    if "model hub is unreachable" in prepared.err:
        pytest.skip("the model hub cannot be reached")
    folder = ["--override", "whisper.argv.--model={data}/models/openai/whisper-tiny"]
    results = standard.json("run", "--select", "inference", *words, *folder)["benchmarks"]
    metrics = results["gpt2-generate"]["metrics"]
    assert metrics["token_latency_p99"]["value"] >= metrics["token_latency_p50"]["value"] > 0
    assert metrics["time_to_first_token"]["units"] == "ms" and results["whisper"]["value"] > 0
