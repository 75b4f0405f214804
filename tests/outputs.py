"""Made-up results in each tool's layout, with the headline that each should give."""

import json

NCCL = """\
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 5 iters: 20
#  Rank  0 Group  0 Pid   11 on   gpu1 device  0 [0000:18:00] NVIDIA H100
#  Rank  1 Group  0 Pid   12 on   gpu2 device  0 [0000:18:00] NVIDIA H100
#       size    count   type  redop  root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)  (elements)                      (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
           8        2  float    sum    -1    12.50    0.00    0.00      0    12.90    0.00    0.00      0
     1048576   262144  float    sum    -1    20.00   52.43   52.43      0    21.00   49.93   49.93      0
  1073741824 268435456 float    sum    -1    26843   40.00   41.00      0    25000   42.95   42.95      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 31.05
"""
OSU = """\
# OSU MPI Bandwidth Test v7.4
# Datatype: MPI_CHAR.
# Size      Bandwidth (MB/s)
1                       3.25
1024                 2100.50
1048576              9000.75
4194304              8000.25
"""
STREAM = """\
STREAM version $Revision: 5.10 $
Array size = 80000000 (elements), Offset = 0 (elements)
Function    Best Rate MB/s  Avg time     Min time     Max time
Copy:           11000.1     0.12     0.11     0.13
Scale:          12000.2     0.12     0.11     0.13
Add:            13000.3     0.12     0.11     0.13
Triad:          14000.4     0.12     0.11     0.13
Solution Validates: avg error less than 1.000000e-13 on all three arrays
"""
HPL = """\
HPLinpack 2.3  --  High-Performance Linpack benchmark
T/V                N    NB     P     Q               Time                 Gflops
WR11C2R4       20000   192     2     2              13.33             4.0010e+02
||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)=   3.1e-03 ...... PASSED
T/V                N    NB     P     Q               Time                 Gflops
WR11C2R4       40000   192     2     2              85.31             5.0020e+02
||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)=   2.9e-03 ...... PASSED
Finished      2 tests with the following results:
              2 tests completed and passed residual checks,
              0 tests completed and failed residual checks,
"""
FIO = """\
j: (g=0): rw=randread, bs=(R) 4096B-4096B, (W) 4096B-4096B, ioengine=libaio, iodepth=8
j: (groupid=0, jobs=1): err= 0: pid=7: Mon Mar  2 10:00:00 2026
  read: IOPS=25.6k, BW=100MiB/s (105MB/s)(1000MiB/10000msec)
    clat percentiles (usec):
     | 95.00th=[  400], 99.00th=[  512], 99.50th=[  600],
Run status group 0 (all jobs):
   READ: bw=100MiB/s (105MB/s), 100MiB/s-100MiB/s (105MB/s-105MB/s), io=1000MiB, run=10000-10000msec
"""
IPERF3 = """\
Connecting to host b, port 5201
[  5] local 10.0.0.1 port 40000 connected to 10.0.0.2 port 5201
[ ID] Interval           Transfer     Bitrate         Retr
[  5]   0.00-10.00  sec  11.0 GBytes  9.45 Gbits/sec    3             sender
[  5]   0.00-10.04  sec  10.9 GBytes  9.31 Gbits/sec                  receiver
"""
IOR = """\
IOR-4.0.0: MPI Coordinated Test of Parallel I/O
Began               : Mon Mar  2 10:00:00 2026
Machine             : Linux io7
Operation   Max(MiB)   Min(MiB)  Mean(MiB)     StdDev   Mean(OPs) Test# #Tasks reps    xsize
write         900.00     700.00     800.00      81.00      800.00     0      4    3  1048576
read         1500.00    1300.00    1400.00      81.00     1400.00     0      4    3  1048576
Finished            : Mon Mar  2 10:00:09 2026
"""
NVBANDWIDTH = """\
nvbandwidth Version: v0.8
Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
           0         1         2
 0     55.10     13.40     55.30

SUM host_to_device_memcpy_ce 123.80

NOTE: The reported results may vary.
"""
VLLM = """\
============ Serving Benchmark Result ============
Successful requests:                     100
Failed requests:                         0
Maximum request concurrency:             8
Request throughput (req/s):              4.00
Output token throughput (tok/s):         512.25
Peak output token throughput (tok/s):    900.00
Median TTFT (ms):                        80.00
P99 TTFT (ms):                           250.00
==================================================
"""
LLAMA_BENCH = """\
| model      |     size |   params | backend | threads |  test |           t/s |
| ---------- | -------: | -------: | ------- | ------: | ----: | ------------: |
| llama 1B   | 1.00 GiB |   1.10 B | CPU     |       8 | pp512 | 310.50 ± 2.10 |
| llama 1B   | 1.00 GiB |   1.10 B | CPU     |       8 | tg128 |  41.25 ± 0.30 |

build: 8cf427ff (5163)
"""


def hyperfine(times, command="sort big"):
    result = {"command": command, "mean": sum(times) / len(times), "times": times}
    return json.dumps({"results": [result | {"exit_codes": [0] * len(times)}]}, indent=1)


def pytest_benchmark(means, date="2025-03-02T10:00:00", host="ci1", commit="c0ffee"):
    tests = [
        {"name": name, "fullname": f"t.py::{name}", "stats": {"mean": mean, "rounds": 50}}
        for name, mean in means.items()
    ]
    about = {"machine_info": {"node": host}, "commit_info": {"id": commit}}
    return json.dumps(about | {"benchmarks": tests, "datetime": date}, indent=1)


def fio_json(*jobs, timestamp=1_700_000_000):
    """Each job is its name, its group, its IOPS over one second, and its options."""
    entries = [
        {"jobname": name, "groupid": group, "error": 0, "elapsed": 2, "job options": options}
        | {"read": {"iops": iops, "bw": 4 * iops, "runtime": 1000}}
        for name, group, iops, options in jobs
    ]
    return json.dumps({"fio version": "3", "timestamp": timestamp, "jobs": entries}, indent=1)


def _guidellm():
    def spread(value):
        return {"successful": {"mean": value, "median": value, "percentiles": {"p99": 2 * value}}}

    def load(streams, rate):
        rates = dict.fromkeys(("output_tokens_per_second", "tokens_per_second"), rate)
        others = {"requests_per_second": 1, "request_latency": 0.5}
        others |= {"time_to_first_token_ms": 100 * streams, "inter_token_latency_ms": 20}
        metrics = {name: spread(value) for name, value in (rates | others).items()}
        return {
            "config": {"strategy": {"type_": "concurrent", "streams": streams}},
            "requests": {},
            "metrics": metrics | {"request_totals": {"successful": 24, "errored": 0}},
        }

    return json.dumps({"benchmarks": [load(1, 45), load(4, 160)]}, indent=1)


_PYPERF = {
    "benchmarks": [{"runs": [{"warmups": [[1, 9.0]]}, {"values": [1.0, 2.0]}, {"values": [3.0]}]}],
    "metadata": {"name": "nbody", "unit": "second"},
}
_GOOGLE = {
    "context": {"host_name": "ci1"},
    "benchmarks": [
        {"name": "BM_a", "run_type": "iteration", "real_time": 2, "time_unit": "us"},
        {"name": "BM_a", "run_type": "iteration", "real_time": 4, "time_unit": "us"},
        {"name": "BM_a_stddev", "run_type": "aggregate", "aggregate_name": "stddev"},
    ],
}

SAMPLES = {
    "nccl-tests": (NCCL, "busbw", 41, "GB/s"),
    "osu": (OSU, "bandwidth", 9000.75, "MB/s"),
    "stream": (STREAM, "triad", 14000.4, "MB/s"),
    "hpl": (HPL, "performance", 500.2, "GFLOP/s"),
    "fio": (FIO, "read_iops", 25_600, "IOPS"),
    "iperf3": (IPERF3, "received", 9.31e9, "bit/s"),
    "ior": (IOR, "write", 800, "MiB/s"),
    "nvbandwidth": (NVBANDWIDTH, "host_to_device_memcpy_ce", 13.4, "GB/s"),
    "vllm": (VLLM, "output_throughput", 512.25, "tokens/s"),
    "guidellm": (_guidellm(), "output_throughput", 160, "tokens/s"),
    "llama-bench": (LLAMA_BENCH, "pp512", 310.5, "tokens/s"),
    "hyperfine": (hyperfine([0.1, 0.2, 0.3]), "sort big", 0.2, "s"),
    "pytest-benchmark": (pytest_benchmark({"test_a": 0.25}), "test_a", 0.25, "s"),
    "pyperf": (json.dumps(_PYPERF, indent=1), "nbody", 2, "s"),
    "google-benchmark": (json.dumps(_GOOGLE, indent=1), "BM_a", 3000, "ns"),
}
