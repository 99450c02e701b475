#include "apps/run/input_copier.hpp"

#include "apps/run/children.hpp"

#include <thread>

namespace rondo_run {
namespace {

void copy_input(int pipe) {
  for (std::array<char, 64 << 10> buffer;;) {
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    // A terminal gives EIO while the job is in the background.
    if (count < 0 && (errno == EAGAIN || (errno == EIO && ::isatty(STDIN_FILENO) == 1))) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    } else if (count <= 0 || ::write(pipe, buffer.data(), count) != count) {
      return;
    }
  }
}

}  // namespace

unique_fd start_input_copier() {
  pipe_ends pipe = open_pipe();
  const pid_t parent = ::getpid();
  if (checked("cannot start a process", ::fork) == 0) {
    if (die_with(parent)) copy_input(pipe.write.get());
    ::_exit(0);
  }
  return std::move(pipe.read);
}

}  // namespace rondo_run
