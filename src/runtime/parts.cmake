# The runtime's files, by part. The compiler reads this too: each part is one member of the archives
# that it writes, and only a model that calls out or uses a GPU gets more than the core.

# Each file of core/ may include and call only those before it. A test checks that.
set(pirc_runtime_core
  os/cpu.c
  core/describe.c core/message.c core/process.c core/pool.c core/memory.c core/slots.c
  core/staging.c core/tensors.c core/calls.c core/entry.c core/weights.c core/generator.c
  core/caches.c core/state.c core/inputs.c core/rules.c core/launch.c core/run.c core/lifetime.c
  core/require.c
  kernels/philox.c kernels/random.c kernels/sort.c kernels/suppress.c)

set(pirc_runtime_parts support print stack cuda rings mpi nccl stages)
set(pirc_runtime_part_support parts/support.c os/posix_libraries.c)
set(pirc_runtime_part_print parts/print.c)
set(pirc_runtime_part_stack parts/stack.c)
set(pirc_runtime_part_cuda
  cuda/cuda_blas.c cuda/cuda_device.c cuda/cuda_dnn.c cuda/cuda_loading.c cuda/cuda_queue.c)
set(pirc_runtime_part_rings
  rings/ring_calls.c rings/ring_launcher.c rings/ring_setup.c rings/ring_waiting.c)
set(pirc_runtime_part_mpi rings/mpi_start.c rings/mpi_transport.c)
set(pirc_runtime_part_nccl rings/nccl_rendezvous.c rings/nccl_start.c rings/nccl_transport.c)
set(pirc_runtime_part_stages
  stages/stage_authenticator.c stages/stage_link.c stages/stage_sender.c stages/stage_server.c
  stages/stage_transport.c stages/stage_wire.c)
