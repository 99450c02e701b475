#include "test/support/fake_fabric.hpp"

#include "test/support/fake_fabric_state.hpp"

#include <endian.h>

namespace rondo::test {

fake_fabric::fake_fabric(const std::vector<fake_adapter>& adapters) : state_(std::make_unique<state>()) {
  // A process remembers paths, so no two fabrics have the same addresses.
  static std::uint64_t ports_made = 0;
  for (const fake_adapter& each : adapters) {
    ++ports_made;
    state_->devices.push_back({{.transport_type = IBV_TRANSPORT_IB},
                               each,
                               static_cast<std::uint16_t>(ports_made),
                               {.global = {htobe64(0xfd00ULL << 48U), htobe64(ports_made)}}});
  }
  fake::put_verbs_in(fake::library::instance(), *state_);
}

fake_fabric::~fake_fabric() {
  fake::demand(state_->contexts.empty() && state_->regions.empty(), "something outlives the fabric");
  fake::library::instance() = state_->real;
}

fake_adapter fake_fabric::look_at(const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  return state_->named(name).adapter;
}

fake_fabric::totals fake_fabric::look() const {
  const std::lock_guard lock(state_->mutex);
  return state_->counts;
}

void fake_fabric::change(const std::string& name, const std::function<void(fake_adapter&)>& edit) {
  const std::lock_guard lock(state_->mutex);
  fake::device& changed = state_->named(name);
  const fake_adapter before = changed.adapter;
  edit(changed.adapter);
  for (fake::context* const each : state_->contexts) {
    if (each->device != &changed) continue;
    if (changed.adapter.is_up != before.is_up)
      each->events.push({{.port_num = 1}, before.is_up ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE});
    if (changed.adapter.is_gone != before.is_gone) each->events.push({{}, IBV_EVENT_DEVICE_FATAL});
  }
  state_->advance_all();
}

void fake_fabric::limit_pinning(std::size_t bytes) {
  const std::lock_guard lock(state_->mutex);
  state_->most_pinned = bytes;
}

void fake_fabric::hold() {
  const std::lock_guard lock(state_->mutex);
  state_->is_held = true;
}

bool fake_fabric::step(std::uint64_t choice) {
  const std::lock_guard lock(state_->mutex);
  std::vector<fake::queue_pair*> pairs;
  for (const auto& [number, each] : state_->queue_pairs) pairs.push_back(each);
  if (pairs.empty()) return false;
  std::ranges::rotate(pairs, pairs.begin() + static_cast<std::ptrdiff_t>(choice / 2 % pairs.size()));
  return std::ranges::any_of(pairs, [&](fake::queue_pair* each) {
    return (choice % 2 == 0 && state::try_acknowledge(*each)) || state_->try_deliver(*each) ||
           state::try_acknowledge(*each);
  });
}

}  // namespace rondo::test
