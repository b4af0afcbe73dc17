// endings WORK ENDING: finishes 100 launches, leaves WORK on the GPU, then ends as told.
#include <signal.h>
#include <unistd.h>

#include <iostream>

#include "common.cuh"

__global__ void finished() {}
__global__ void later() {}

// Tells the host how many launches came before it, all of which have finished.
__global__ void queued(volatile int *predecessors, int index, long long nanoseconds) {
  *predecessors = index;
  __threadfence_system();
  spin_for(nanoseconds);
}

void leave_running(int launches, long long nanoseconds, int wait_for) {
  int *predecessors;
  CUDA(cudaHostAlloc(&predecessors, sizeof(int), cudaHostAllocMapped));
  volatile int &seen = *predecessors;
  seen = -1;
  for (int i = 0; i < launches; i++) queued<<<1, 1>>>(predecessors, i, nanoseconds);
  CUDA(cudaGetLastError());
  for (int waited = 0; seen < wait_for && waited < 10000; waited++) sleep_ms(1);
  fact("queued_finished", seen);
}

void launch_more() {
  launch(later, 30);
  finish();
}

volatile sig_atomic_t signalled = 0;

void await_signal() {
  fact("ready", getpid());
  for (int waited = 0; !signalled && waited < 2000; waited++) sleep_ms(10);
}

void handle_sigterm() {
  signal(SIGTERM, [](int) { signalled = 1; });
  await_signal();
  launch_more();
  std::exit(signalled ? 7 : 97);
}

// A profiler may lose the last second before SIGKILL, so that second is left empty.
void kill_self() {
  sleep_ms(2000);
  raise(SIGKILL);
}

void segfault() {
  volatile int *volatile nowhere = nullptr;
  *nowhere = 1;
}

int overflow(volatile char *outer) {
  volatile char frame[1024] = {*outer};
  return frame[0] ? 0 : overflow(frame) + frame[1];
}

// The kernel restores the default action as it calls this handler, as crash reporters ask it to.
void segfault_with_one_shot_handler() {
  struct sigaction action = {};
  action.sa_handler = [](int number) { raise(number); };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGSEGV, &action, nullptr);
  segfault();
}

// A handler that passes a fault on with `kill` has it blocked, so another thread takes it.
void send_fault(int number) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, number);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  kill(getpid(), number);
  sleep_ms(10000);
}

// The driver reads the list of arguments in the middle of the launch.
void segfault_in_driver() {
  cudaLaunchKernel(reinterpret_cast<void *>(queued), 1, 1, reinterpret_cast<void **>(64));
}

void wait_for_gpu() {
  fact("ready", getpid());
  finish();
}

void echo() {
  std::string line;
  fact("ready", getpid());
  std::getline(std::cin, line);
  launch_more();
  std::printf("echo=%s\n", line.c_str());
  std::fprintf(stderr, "a line on stderr\n");
  std::exit(42);
}

int main(int argc, char **argv) {
  bool after_exec = argc != 3;
  if (after_exec) {
    launch_more();
    return 0;
  }
  launch(finished, 100);
  finish();
  std::string work = argv[1];
  if (work == "queue") leave_running(500, 20 * MILLISECOND, 20);
  if (work == "spinner") leave_running(1, 20000 * MILLISECOND, 0);
  if (work == "hang") {
    leave_running(1, 6000 * MILLISECOND, 0);
    // A kernel that has run before, since loading another could wait for the GPU.
    launch(finished, 2);
  }
  fact("ending", monotonic());
  auto failed_exec = [] {
    execl("/no/such/program", "none", nullptr);
    launch_more();
  };
  return run_mode(argc - 1, argv + 1,
                  {{"return", [] {}},
                   {"exit", [] { std::exit(3); }},
                   {"_exit", [] { _exit(4); }},
                   {"exec", [=] { execl(argv[0], argv[0], nullptr); }},
                   {"failed-exec", failed_exec},
                   {"signal", await_signal},
                   {"wait", wait_for_gpu},
                   {"handler", handle_sigterm},
                   {"sigkill", kill_self},
                   {"abort", [] { std::abort(); }},
                   {"segfault", segfault},
                   {"overflow",
                    [] {
                      char zero = 0;
                      overflow(&zero);
                    }},
                   {"one-shot", segfault_with_one_shot_handler},
                   {"sent-segv", [] { send_fault(SIGSEGV); }},
                   {"sent-bus", [] { send_fault(SIGBUS); }},
                   {"in-driver", segfault_in_driver},
                   {"echo", echo}});
}
