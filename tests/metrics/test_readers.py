"""Readers, called on text."""

import json

import pytest
from harness import reference_data
from hypothesis import given
from hypothesis import strategies as st
from outputs import (
    FIO,
    HPL,
    IOR,
    IPERF3,
    LLAMA_BENCH,
    NCCL,
    NVBANDWIDTH,
    OSU,
    SAMPLES,
    STREAM,
    VLLM,
    fio_json,
)

from benchbase.metrics.readers import READERS, find_reader
from benchbase.metrics.readers.parsing import Failed, Invocation, NotItsOutput, Unreadable
from benchbase.metrics.reading import points_of

each_reader = pytest.mark.parametrize("reader", READERS)


def values(reader, text):
    reading = find_reader(reader).read(text)
    return {name: one.value for name, one in (reading.metrics | points_of(reading.curves)).items()}


@each_reader
def test_the_headline_survives_a_batch_job_s_log(reader):
    text, name, value, units = SAMPLES[reader]
    labelled = "".join(f" 0: {line}\n" for line in text.splitlines())
    noisy = f"Loading gcc/13\n\x1b[1mwarning\x1b[0m: {{x}}\n{text}\nJob 7 is done\n"
    for variant in (text, text.replace("\n", "\r\n"), labelled, noisy):
        first, found = next(iter(find_reader(reader).read(variant).metrics.items()))
        assert (first, found.value, found.units) == (name, pytest.approx(value), units)


@each_reader
def test_another_tool_s_output_is_refused_by_name(reader):
    for other in set(READERS) - {reader}:
        with pytest.raises(NotItsOutput, match=f"not the output of {reader}, but of {other}\\."):
            find_reader(reader).read(SAMPLES[other][0])


@given(st.sampled_from(READERS), st.data())
def test_damage_is_an_error_of_ours_or_a_result(reader, data):
    text = SAMPLES[reader][0]
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 40))
    try:
        assert values(reader, text[:start] + data.draw(st.text(max_size=5)) + text[end:])
    except (Unreadable, Failed) as error:
        assert reader in str(error)


@pytest.mark.parametrize("reader", sorted(set(READERS) - {"hyperfine"}))
def test_a_job_may_give_only_one_result(reader):
    with pytest.raises(Unreadable, match="2 results"):
        values(reader, f"{SAMPLES[reader][0]}\n" * 2)


@pytest.mark.parametrize(
    ("reader", "good", "bad"),
    [
        ("nccl-tests", ": 0 OK", ": 12 FAILED"),
        ("osu", "2100.50", "2100.50   Fail"),
        ("stream", "Solution Validates", "Failed Validation on array a[]"),
        ("hpl", "2.9e-03 ...... PASSED", "9e+09 ...... FAILED"),
        ("fio", "err= 0", "err= 5 (func=io_u error, error=Input/output error)"),
        ("hpl", "0 tests completed and failed", "1 tests skipped because of illegal input"),
        ("fio", "j: (groupid", "fio: terminating on signal 15\nj: (groupid"),
        ("iperf3", "11.0 GBytes  9.45 Gbits", "0.00 Bytes  0.00 bits"),
        ("ior", "write         900.00     700.00     800.00", "write inf inf inf"),
        ("ior", "read         1500.00    1300.00    1400.00", "read NA NA NA"),
        ("nvbandwidth", "SUM", "ASSERT in expression h_errorFlag == 0\n"),
        ("iperf3", "Connecting", "iperf3: error - unable to connect\nConnecting"),
        ("ior", "Operation", "WARNING: Incorrect data on read (3 errors found).\nOperation"),
        ("nvbandwidth", "13.40", " 0.00"),
        ("vllm", "requests:                         0", "requests: 30"),
        ("guidellm", '"errored": 0', '"errored": 5'),
        ("llama-bench", "| model ", "main: error: failed to load model\n| model "),
        ("hyperfine", "0\n   ]", "1\n   ]"),
        ("google-benchmark", '"real_time": 2', '"error_occurred": true'),
    ],
)
def test_the_tool_s_own_validation_counts(reader, good, bad):
    with pytest.raises(Failed, match=f"{reader} failed"):
        values(reader, SAMPLES[reader][0].replace(good, bad))


def test_curves_and_further_metrics():
    nccl = {"latency": 12.5, "peak_busbw": 52.43, "busbw@1MiB": 52.43, "time@1GiB": 26843}
    assert values("nccl-tests", NCCL).items() >= nccl.items()
    assert values("osu", OSU)["bandwidth@4MiB"] == 8000.25
    assert values("hpl", HPL)["performance@20000"] == 400.1
    assert values("fio", FIO)["read_latency_p99"] == 512_000
    assert values("stream", STREAM)["copy"] == 11000.1
    assert values("vllm", VLLM)["ttft_p99"] == 250
    assert values("guidellm", SAMPLES["guidellm"][0])["ttft_p99@4"] == 800


def test_columns_are_found_by_their_headers():
    assert values("nccl-tests", NCCL.replace("  root", "").replace("    -1", ""))["busbw"] == 41
    swapped = IOR.replace("Min(MiB)  Mean(MiB)", "Mean(MiB)  Min(MiB)")
    assert values("ior", swapped)["write"] == 700
    latency = NVBANDWIDTH.replace("bandwidth (GB/s)", "latency (ns)")
    assert values("nvbandwidth", latency) == {"host_to_device_memcpy_ce": 55.3}


def test_options_that_change_the_layout():
    in_bits = FIO.replace("BW=100MiB/s (105MB/s)", "BW=800Mibit/s (839Mbit/s)")
    assert values("fio", in_bits)["read_bandwidth"] == 100 * 1024
    stamped = "".join(f"Mon Mar  2 10:00:00 2026 {line}\n" for line in IPERF3.splitlines())
    assert values("iperf3", stamped) == values("iperf3", IPERF3)


def test_nccl_s_log_may_land_inside_a_row():
    text = NCCL.replace("-1    26843", "-1gpu1:11:11 [0] NCCL INFO Connected all rings\n    26843")
    assert values("nccl-tests", text)["busbw"] == 41


@pytest.mark.parametrize(
    ("reader", "file", "right"),
    [
        ("nccl-tests", "nccl-tests.txt", {"busbw": 235.26, "busbw@1GiB": 230.29}),
        ("osu", "osu-bw.txt", {"bandwidth": 3612.59}),
        ("osu", "osu-ibarrier.txt", {"overall": 89.72}),
        ("stream", "stream-in-hpcc.txt", {"triad": 4.774}),
        ("hpl", "stream-in-hpcc.txt", {"performance": 3532}),
        ("llama-bench", "llama-bench.txt", {"pp512": 7340.2, "tg128": 120.6}),
        ("stream", "stream.txt", {"triad": 363208.7}),
        ("hpl", "hpl.txt", {"performance": 8126.1}),
        ("fio", "fio.json", {"read_bandwidth": 340570, "read_latency_p99": 2244608}),
        ("fio", "fio-2.txt", {"write_iops": 28800}),
        ("iperf3", "iperf3.json", {"received": 934268000}),
        ("ior", "ior.txt", {"write": 426.77, "read": 332.55}),
        ("nvbandwidth", "nvbandwidth-2.txt", {"device_to_device_memcpy_read_ce": 764.16}),
        ("vllm", "vllm.txt", {"output_throughput": 15828.3}),
        ("llama-bench", "llama-bench.csv", {"pp512": 7285.68, "tg128": 119.915}),
        ("pytest-benchmark", "pytest-benchmark.json", {"test_fib_10": 24.09e-6}),
        ("stream", "stream-invalid.txt", None),
        ("hpl", "hpl-invalid.txt", None),
        ("iperf3", "iperf3-invalid.json", None),
        ("vllm", "vllm-invalid.txt", None),
    ],
)
def test_published_output(reader, file, right):
    text = (reference_data("tool-output") / file).read_text()
    if right is None:
        with pytest.raises(Failed):
            values(reader, text)
    else:
        found = values(reader, text)
        assert {name: found[name] for name in right} == pytest.approx(right, rel=2e-4)


def test_nccl_s_log_from_a_host_whose_name_starts_with_a_digit():
    log = "3f2a:11:11 [0] NCCL INFO Connected all rings\n"
    text = NCCL.replace("gpu1", "3f2a").replace("  1073741824 ", f"{log}  1073741824 ")
    assert values("nccl-tests", text) == values("nccl-tests", NCCL)


def test_nccl_s_cycles_are_averaged():
    again = "  1073741824 268435456 float sum -1  53687 20.00 21.00 0  25000 42.95 42.95 0\n"
    assert values("nccl-tests", NCCL.replace("# Out of", f"{again}# Out of"))["busbw"] == 31


def test_nccl_with_only_tiny_messages_measures_latency():
    text = NCCL[: NCCL.index("     1048576")] + NCCL[NCCL.index("# Out of") :]
    assert values("nccl-tests", text) == {"latency": 12.5, "time@8B": 12.5}


def test_osu_s_python_tests_give_the_size_a_unit():
    assert values("osu", OSU.replace("# Size    ", "# Size (B)")) == values("osu", OSU)


def test_osu_s_atomic_tests_validate_in_other_words():
    text = "osu_acc_latency -m 2\n"
    text += "# OSU MPI_Accumulate latency Test v7.4\n# Size   Latency (us)   Validation\n"
    text += "1    0.25    skipped\n2    0.50    passed\n"
    assert values("osu", text)["latency"] == 0.25
    with pytest.raises(Failed):
        values("osu", f"{text}4    0.75    failed\n")


def test_osu_s_overlap_belongs_to_the_times_beside_it():
    text = "osu_iallreduce -m 8\n# OSU MPI Non-blocking Allreduce Latency Test v7.4\n"
    text += "# Size  Overall(us)  Pure Comm.(us)  Overlap(%)\n4  9.00  5.00  20.00\n"
    assert values("osu", f"{text}8  9.50  6.00  70.00\n")["overlap"] == 20


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("8388608    9900.00[n1:7] a warning\n", "a part of one"),
        ("# Datatype: MPI_INT.\n4    1.00\n4194304    9900.00\n", "2 results"),
    ],
)
def test_osu_s_rows_are_neither_dropped_nor_mixed(more, problem):
    with pytest.raises(Unreadable, match=problem):
        values("osu", OSU + more)


def test_nvbandwidth_keeps_the_test_before_a_waived_one():
    for waived in ("Waived: \n", "Waiving device_to_device_memcpy_read_ce.\n"):
        assert values("nvbandwidth", NVBANDWIDTH + waived) == {"host_to_device_memcpy_ce": 13.4}


def test_nvbandwidth_s_bisection_has_its_own_layout():
    text = "Running multinode_bisect_write_ce.\nBisect benchmarking, simultaneous write CE BW\n"
    text += "         0\n0->1    380.50\n1->0    370.25\n\nSUM multinode_bisect_write_ce 750.75\n"
    found = find_reader("nvbandwidth").read(NVBANDWIDTH + text).metrics["multinode_bisect_write_ce"]
    assert (found.value, found.units) == (370.25, "GB/s")


def test_nvbandwidth_counts_the_pairs_that_reach_each_other():
    def matrix(cell):
        text = "Running device_to_device_memcpy_read_ce.\n"
        text += "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)\n      0      1      2\n"
        text += f" 0    N/A  90.00  {cell}\n 1  91.00    N/A  {cell}\n 2  {cell}  {cell}    N/A\n"
        return values("nvbandwidth", f"{NVBANDWIDTH}{text}SUM a 1\n")

    name = "device_to_device_memcpy_read_ce"
    assert (matrix("92.00")[name], matrix("92.00")[f"{name}_pairs"]) == (90, 6)
    assert (matrix("N/A")[name], matrix("N/A")[f"{name}_pairs"]) == (90, 2)


def test_nvidia_s_hpl():
    text = HPL.replace("HPLinpack 2.3", "HPL-NVIDIA 24.3.0").replace("WR11C2R4", "WC0")
    text = text.replace("Gflops", "Gflops (   per GPU)").replace("e+02", "e+02 ( 1.000e+02)")
    assert values("hpl", text)["performance"] == 500.2
    for second in (text, text.partition("Finished")[0]):
        with pytest.raises(Unreadable, match="2 results"):
            values("hpl", text + second)


def test_ior_2_has_titles_without_a_column():
    text = "IOR-2.10.3: MPI Coordinated Test of Parallel I/O\n"
    table = "Operation  Max (MiB)  Mean (MiB)  Std Dev  Op grep #Tasks tPN reps xsize\n"
    table += "write  900.00  800.00  81.00  16 8 3 4096\n"
    reading = find_reader("ior").read(f"{text}{table}Run finished\n")
    assert reading.sizes == {"tasks": 16, "transfer_bytes": 4096}
    with pytest.raises(Unreadable, match="2 results"):
        values("ior", f"{text}{table}{table}Run finished\n")


def test_ior_s_errors_are_told_from_those_of_others():
    assert values("ior", f"ERROR: ld.so: cannot preload x.so: ignored.\n{IOR}")["write"] == 800
    with pytest.raises(Failed):
        values("ior", f"{IOR}ERROR: write failed, (aiori-POSIX.c:700)\n")


def test_older_vllm_gives_its_load_only_above_the_table():
    def run(limit, prompts=100):
        table = [line for line in VLLM.splitlines(True) if not line.startswith(("Fail", "Max"))]
        above = f"Namespace(seed=0, num_prompts={prompts})\nTraffic request rate: inf\n"
        return f"{above}Maximum request concurrency: {limit}\n{''.join(table)}"

    assert find_reader("vllm").read(run(4) + run(None)).sizes == {"load": "4,unlimited"}
    with pytest.raises(Failed, match="60 of 160 requests"):
        values("vllm", run(4, prompts=160))


def test_iperf3_counts_only_the_client_s_own_streams():
    server = IPERF3.partition("\n")[2].replace("9.31", "7.00")
    assert values("iperf3", f"{IPERF3}\nServer output:\n{server}")["received"] == 9.31e9
    back = "[  7] local 10.0.0.1 port 40002 connected to 10.0.0.2 port 5201\n"
    both = IPERF3.replace("[ ID]", f"{back}[ ID]").replace("[  5]  ", "[  5][TX-C]")
    assert find_reader("iperf3").read(both).sizes["streams"] == 1


def test_fio_s_block_size_is_that_of_what_it_did():
    text = FIO.replace("randread", "write").replace("(W) 4096B-4096B", "(W) 1024KiB-1024KiB")
    assert find_reader("fio").read(text).sizes["block_bytes"] == 2**20
    speed = {"iops": 10, "bw": 10240, "runtime": 1000}
    for options in ({"bs": "4k,1m"}, {"bsrange": "4k-8k,1m-1m"}):
        job = {"jobname": "j", "groupid": 0, "error": 0, "write": speed}
        report = {"fio version": "3", "jobs": [job | {"job options": options | {"rw": "write"}}]}
        assert find_reader("fio").read(json.dumps(report)).sizes["block_bytes"] == 2**20


def test_fio_s_empty_mixed_line_is_no_result():
    text = FIO.replace("Run status", "  mixed: IOPS=0, BW=0 (0)(0B/10000msec)\nRun status")
    assert values("fio", text) == values("fio", FIO)


def sizes(reader, text):
    return find_reader(reader).read(text).sizes


@pytest.mark.parametrize(
    ("command", "stderr", "is_whole"),
    [
        ("osu_bw", "", False),
        ("osu_bw -m 1024", "", True),
        ("osu_bw -m1:2000", "", True),
        ("osu_bw --message-size=:1024", "", True),
        ("osu_bw -m 1:2048", "", False),
        ("osu_bw -m 1024:", "", False),
        ("bash run.sh", "+ mpirun osu_bw -m 1:1024", True),
        ("osu_bw", "Continuing with max message size of 1500 bytes", True),
    ],
)
def test_a_short_table_of_osu_s_is_whole_if_it_was_asked_for(command, stderr, is_whole):
    [result] = find_reader("osu").results(OSU[: OSU.index("1048576")], Invocation(command, stderr))
    assert isinstance(result.outcome, Unreadable) != is_whole


def test_osu_s_barrier_has_no_sizes_and_may_have_no_mark_before_its_header():
    text = "# OSU MPI Non-blocking Barrier Latency Test v7.4\n\n"
    text += "   Overall(us)   Compute(us)   Overlap(%)\n   12.50   8.25   40.00\n"
    assert values("osu", text) == {"overall": 12.5, "compute": 8.25, "overlap": 40}


def test_llama_bench_s_csv_must_end_with_a_whole_round():
    rows = ["model_type,n_prompt,n_gen,avg_ts", "a,512,0,9.5", "a,0,128,2.5", "b,512,0,8.5"]
    read = find_reader("llama-bench").read
    assert list(read("\n".join(rows[:3])).metrics) == ["pp512", "tg128"]
    assert list(read("\n".join(rows[:2]), Invocation("llama-bench -n 0", "")).metrics) == ["pp512"]
    for count in (2, 4):
        with pytest.raises(Unreadable, match="cut short"):
            read("\n".join(rows[:count]))


def test_amd_s_hpl_has_another_column():
    text = HPL.replace("T/V     ", "T/V  SWP").replace("WR11C2R4 ", "WR11C2R4 64")
    assert values("hpl", text) == values("hpl", HPL)
    assert sizes("hpl", text) == {"N": 40000, "ranks": 4}


def test_stream_in_hpc_challenge_is_the_mean_of_its_ranks():
    means = "".join(f"Average {name} GB/s 4.5\n" for name in ("Copy", "Scale", "Add", "Triad"))
    text = f"Begin of StarSTREAM section.\n{STREAM}Node(s) with error 0\n{means}"
    text += "End of StarSTREAM section.\nEnd of Summary section.\n"
    assert values("stream", text)["triad"] == 4.5
    with pytest.raises(Failed):
        values("stream", text.replace("error 0", "error 2"))


def test_ior_must_complete_every_repetition():
    text = IOR.replace("reps", "reps completed").replace("4    3", "4    3 {}")
    assert values("ior", text.format(3, 3)) == values("ior", IOR)
    with pytest.raises(Failed, match="2 of 3 repetitions of read"):
        values("ior", text.format(3, 2))


def test_hyperfine_2():
    runs = [{"time_wall_clock": {"value": t, "unit": "second"}, "exit_code": 0} for t in (1, 3)]
    summary = {"time_wall_clock": {"mean": 2, "unit": "second"}}
    result = {"command": "sort big", "name": "sort", "measurements": runs, "summary": summary}
    text = json.dumps({"schema_version": 2, "results": [result]})
    assert find_reader("hyperfine").read(text).metrics["sort"].processes == [1, 3]
    assert values("hyperfine", text) == {"sort": 2}
    with pytest.raises(Failed, match="1 of 2 runs"):
        values("hyperfine", text.replace('"exit_code": 0', '"exit_code": 1', 1))


@pytest.mark.parametrize("numbered", [True, False], ids=["with families", "without"])
def test_google_benchmarks_of_one_name_are_no_repetitions(numbered):
    rows = [
        {"name": "BM", "run_type": "iteration", "repetition_index": turn, "real_time": ns + turn}
        | ({"family_index": family} if numbered else {})
        for family, ns in enumerate([1000, 50])
        for turn in range(3)
    ]
    text = json.dumps({"context": {}, "benchmarks": rows})
    assert values("google-benchmark", text) == {"BM": 1001, "BM #2": 51}


def test_a_test_s_identity_leaves_out_the_folder_of_its_job():
    text = SAMPLES["pytest-benchmark"][0].replace("t.py", "base/runs/r/work/a.0/tests/t.py")
    [quantity] = find_reader("pytest-benchmark").read(text).metrics.values()
    assert quantity.identity == "tests/t.py::test_a"


def test_fio_s_p99_is_never_that_of_submission():
    slat = "    slat percentiles (usec):\n     | 99.00th=[   17],\n"
    text = FIO.replace("    clat", f"{slat}    clat")
    assert values("fio", text)["read_latency_p99"] == 512_000
    assert "read_latency_p99" not in values("fio", FIO.replace("clat", "slat"))


@pytest.mark.parametrize(
    ("options", "iops"),
    [
        ({}, 400),
        ({"wait_for": "a"}, 200),
        ({"startdelay": "5"}, 200),
        ({"startdelay": "600ms"}, 250),
    ],
)
def test_fio_s_jobs_add_up_only_while_they_run_together(options, iops):
    assert values("fio", fio_json(("a", 0, 100, {}), ("b", 0, 300, options)))["read_iops"] == iops


def test_fio_s_own_sum_of_jobs_in_turn_is_refused():
    with pytest.raises(Unreadable, match="stonewall"):
        values("fio", fio_json(("a", 0, 400, {"wait_for": "a"})))
    with pytest.raises(Unreadable, match="stonewall"):
        find_reader("fio").read(FIO, Invocation("fio --name=a --name=b --wait_for=a", ""))


def test_fio_s_split_blocks_are_a_range():
    reading = find_reader("fio").read(fio_json(("a", 0, 100, {"bssplit": "1m/50:64k/50"})))
    assert reading.sizes["block_bytes"] == "65536-1048576"
    assert next(iter(reading.metrics)) == "read_bandwidth"


def test_fio_s_last_report_of_one_launch_counts():
    reports = [json.loads(fio_json(("a", 0, 100 + n, {}), timestamp=1000 + n)) for n in (1, 2, 3)]
    for seconds, report in enumerate(reports, start=1):
        report["jobs"][0] |= {"elapsed": seconds, "job_runtime": 1000 * seconds}
    assert values("fio", "\n".join(map(json.dumps, reports)))["read_iops"] == 103
    for turn, report in enumerate(reports):  # three instant launches are not one
        report |= {"timestamp_ms": 300 * turn}
        report["jobs"][0] |= {"elapsed": 1, "job_runtime": 0}
    assert len(find_reader("fio").results("\n".join(map(json.dumps, reports)))) == 3
    later = FIO.partition("\n")[2].replace("25.6k", "30.0k")
    assert values("fio", FIO + later)["read_iops"] == 30_000


def test_iperf3_s_text_has_both_directions():
    back = "[  7] local 10.0.0.1 port 40002 connected to 10.0.0.2 port 5201\n[ ID][Role]"
    text = IPERF3.replace("[ ID]", back).replace("[  5]  ", "[  5][TX-C]  ")
    inward = "".join(text.splitlines(True)[-2:]).replace("5][TX", "7][RX").replace("9.31", "0.09")
    assert values("iperf3", text + inward)["received_reverse"] == 0.09e9
    with pytest.raises(Unreadable, match="cut short"):
        values("iperf3", text)


def test_a_launch_of_iperf3_that_cannot_connect_fails_alone():
    log = f"{IPERF3}iperf Done.\niperf3: error - unable to connect to server\n{IPERF3}"
    failures = [isinstance(result.outcome, Failed) for result in find_reader("iperf3").results(log)]
    assert failures == [False, True, False]


def served(model="small", prompt_tokens=12_800, limit=8, throughput=500):
    result = {"model_id": model, "completed": 100, "max_concurrency": limit}
    result |= {"total_input_tokens": prompt_tokens, "total_output_tokens": 6400}
    return json.dumps(result | {"request_throughput": 4, "output_throughput": throughput}) + "\n"


def test_vllm_s_loads_form_one_curve_for_each_model_and_repeat():
    launches = [(m, limit, n) for m in ("a", "b") for limit in (1, 4) for n in (100, 200)]
    log = "".join(served(model, limit=limit, throughput=n + limit) for model, limit, n in launches)
    readings = [result.outcome for result in find_reader("vllm").results(log)]
    assert [(r.sizes["model"], r.curves["output_throughput"].points) for r in readings] == [
        (model, [(1, n + 1), (4, n + 4)]) for model in ("a", "b") for n in (100, 200)
    ]


@pytest.mark.parametrize(
    ("reader", "text", "other"),
    [
        ("fio", FIO, FIO.replace("jobs=1", "jobs=4")),
        ("fio", FIO, FIO.replace("iodepth=8", "iodepth=1")),
        ("fio", fio_json(("a", 0, 9, {})), fio_json(("a", 0, 9, {"numjobs": "4"}))),
        ("fio", fio_json(("a", 0, 9, {})), fio_json(("a", 0, 9, {"direct": "1"}))),
        ("iperf3", IPERF3, f"{IPERF3}Reverse mode, remote host b is sending\n"),
        (
            "stream",
            f"{STREAM}Number of Threads counted = 8",
            f"{STREAM}Number of Threads counted = 1",
        ),
        ("nccl-tests", NCCL, NCCL.replace("float", "half")),
        ("llama-bench", LLAMA_BENCH, LLAMA_BENCH.replace("  8 |", " 16 |")),
        ("vllm", served(), served(model="large")),
        ("vllm", served(), served(prompt_tokens=819_200)),
        ("vllm", f"Namespace(model='a')\n{VLLM}", f"Namespace(model='b')\n{VLLM}"),
    ],
    ids=lambda value: value if value in READERS else "",
)
def test_other_work_has_other_sizes(reader, text, other):
    assert sizes(reader, text) != sizes(reader, other)


def test_like_work_has_the_same_sizes():
    assert sizes("vllm", served()) == sizes("vllm", served(prompt_tokens=12_950))
    assert sizes("vllm", served() + served(limit=16)) == sizes("vllm", served(limit=16) + served())
    copies = fio_json(*[("a", 0, 9, {"numjobs": "2"})] * 2)
    assert sizes("fio", copies) == sizes("fio", fio_json(("a", 0, 18, {"numjobs": "2"})))
