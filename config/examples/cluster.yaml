# Compiled programs and the standard tools. Add `modules: [...]` where your site needs them.

triad:
  definition: ../../benchmarks/triad
  build: [cc, -O3, -march=native, -fopenmp, triad.c, -o, triad, -lm]
  # MiB in each array. Make it four times the size of all the caches.
  command: [./triad, 1024]
  env: {OMP_PROC_BIND: spread}
  reader: stream

fio:
  command: [fio, --name=scratch, --output-format=json, --time_based, --group_reporting, --unlink=1]
  argv:
    --directory: "{data}"
    --rw: randread
    --bs: 4k
    --size: 1G
    --runtime: 10
    --direct: 1
    --ioengine: libaio
    --iodepth: 32
  reader: fio

pingpong:
  definition: ../../benchmarks/pingpong
  build: [mpicc, -O2, pingpong.c, -o, pingpong]
  command: [./pingpong]
  # For the network, use {nodes: 2, ranks_per_node: 1} and --on slurm.
  mpi: {ranks_per_node: 2}
  reader: osu
  thresholds: {bandwidth: 5%}

nccl:
  # The site's nccl-tests, built with MPI. There is one rank for each GPU.
  command: [all_reduce_perf]
  argv: {-b: 8, -e: 1G, -f: 2, -g: 1}
  mpi: {nodes: 1, bind: none}
  requires: {gpus: 2}
  may_skip: true
  weight: 0
  reader: nccl-tests
