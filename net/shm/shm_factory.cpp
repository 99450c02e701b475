#include "net/shm/shm_factory.hpp"

#include "net/shm/shm_link.hpp"
#include "net/socket/take_stream.hpp"

namespace rondo::detail {

link_factory::attempt shm_factory::dial() {
  const auto parts = std::make_shared<shm_parts>(shm_parts::create(largest_message_));
  return {socket_type::proxy, [this, parts](socket connection) -> opening {
            parts->send_over(connection.native_handle());
            co_return std::make_unique<shm_link>(take_stream(std::move(connection)).take_descriptor(),
                                                 std::move(*parts), true, segments_);
          }};
}

link_factory::opening shm_factory::answer(socket caller) {
  std::optional<passed_files> memory;
  while (!(memory = try_receive_files(caller.native_handle()))) co_await caller.async_wait(socket::wait_type::read);
  co_return std::make_unique<shm_link>(take_stream(std::move(caller)).take_descriptor(),
                                       shm_parts::unpack(std::move(*memory)), false, segments_);
}

}  // namespace rondo::detail
