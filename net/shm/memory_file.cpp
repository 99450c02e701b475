#include "net/shm/memory_file.hpp"

#include "runtime/errors/raise.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace rondo::detail {
namespace {

struct file_message {
  explicit file_message(std::uint64_t& number) : body{&number, sizeof number} {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> rights{};
  msghdr header{.msg_iov = &body, .msg_iovlen = 1, .msg_control = rights.data(), .msg_controllen = rights.size()};
};

}  // namespace

descriptor create_memory_file(const char* purpose, std::size_t size) {
  descriptor file = descriptor::open([&] { return ::memfd_create(purpose, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file || uninterrupted([&] { return ::ftruncate(file.get(), static_cast<off_t>(size)); }) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    const int cause = errno;
    raise_system(fmt::format("creating {} bytes of shared memory", size), cause);
  }
  return file;
}

mapping map_memory_file(const descriptor& file, mapping::access mode) {
  struct stat status{};
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0) {
    raise(errc::protocol_error, "the peer passed something other than sealed memory");
  }
  return mapping::of_file(file.get(), status.st_size, mode);
}

bool try_send_file(int connection, std::uint64_t number, int file) {
  file_message message(number);
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof file);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  if (uninterrupted([&] { return ::sendmsg(connection, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL); }) > 0)
    return true;
  if (errno != EAGAIN && errno != ETOOMANYREFS) raise_system("passing shared memory");
  return false;
}

void send_wakeup(int connection) noexcept {
  const std::uint64_t number = 0;
  uninterrupted([&] { return ::send(connection, &number, sizeof number, MSG_DONTWAIT | MSG_NOSIGNAL); });
}

std::optional<passed_file> try_receive_file(int connection) {
  passed_file received;
  file_message message(received.number);
  ssize_t size = 0;
  std::vector<descriptor> files = descriptor::open_all([&] {
    size = uninterrupted([&] { return ::recvmsg(connection, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC); });
    const cmsghdr* const rights = size > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
    std::vector<int> numbers(rights == nullptr ? 0 : (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    if (!numbers.empty()) std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
    return numbers;
  });
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  if (size < 0) raise_system("receiving shared memory");
  if (size == 0) raise(errc::connection_ended, "the connection ended");
  if ((message.header.msg_flags & MSG_CTRUNC) != 0) raise_system("receiving shared memory", EMFILE);
  if (size != sizeof received.number || files.size() > 1)
    raise(errc::protocol_error, "a message with descriptors is malformed");
  if (!files.empty()) received.file = std::move(files[0]);
  return received;
}

}  // namespace rondo::detail
