#include "net/shm/shm_factory.hpp"

#include "net/shm/shm_link.hpp"
#include "net/socket/take_stream.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {

link_factory::attempt shm_factory::dial() {
  const auto memory = std::make_shared<descriptor>(shm_link::create_memory(largest_message_));
  return {socket_type::proxy, [this, memory](socket connection) -> opening {
            if (!try_send_file(connection.native_handle(), 0, memory->get()))
              raise_system("passing shared memory", EMFILE);
            co_return std::make_unique<shm_link>(take_stream(std::move(connection)).take_descriptor(), *memory, true,
                                                 segments_);
          }};
}

link_factory::opening shm_factory::answer(socket caller) {
  std::optional<passed_file> memory;
  while (!(memory = try_receive_file(caller.native_handle()))) co_await caller.async_wait(socket::wait_type::read);
  co_return std::make_unique<shm_link>(take_stream(std::move(caller)).take_descriptor(), memory->file, false,
                                       segments_);
}

}  // namespace rondo::detail
