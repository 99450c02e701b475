#include "test/support/simulated_device.hpp"

#include <deque>
#include <map>

namespace rondo::test {
namespace {

using namespace detail;

// Lends a copy that lasts, since a job reads its message after that has been released.
class staging_link final : public link {
 public:
  explicit staging_link(link& wire) : wire_(wire) {}

  const std::byte* borrow() override {
    const std::byte* const payload = wire_.borrow();
    if (payload == nullptr) return nullptr;
    std::vector<std::byte>& slot = slots_.emplace_back(payload, payload + wire_.peek()->size);
    slot.reserve(1);
    return slot.data();
  }

  transport kind() const noexcept override { return wire_.kind(); }
  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override {
    return wire_.try_send(head, payload, mode);
  }
  std::size_t unfinished_sends() override { return wire_.unfinished_sends(); }
  const envelope* peek() override { return wire_.peek(); }
  bool receive(std::byte* /*destination*/) override { throw std::logic_error("a receive into device memory"); }
  void release() override { wire_.release(); }
  wakeup prepare_sleep() override { return wire_.prepare_sleep(); }
  std::array<int, 2> descriptors() const noexcept override { return wire_.descriptors(); }
  bool drain() override { return wire_.drain(); }

 private:
  link& wire_;
  std::deque<std::vector<std::byte>> slots_;
};

class job_count final : public stream_progress {
 public:
  void check() const override {}
  void add_one() noexcept { advance(1); }
};

class simulated_device final : public accelerator, public reducer {
 public:
  explicit simulated_device(dice& random) : random_(random) {}

  int device() const noexcept override { return 0; }
  stream_future reach(std::span<const const_buffer_view> /*buffers*/) const override { return {}; }
  reducer& arithmetic() noexcept override { return *this; }
  std::byte* scratch(std::size_t bytes) override { return scratch_.emplace_back(bytes).data(); }
  wakeup prepare_sleep() override { return {.now = true}; }
  void quiesce() noexcept override { jobs_.clear(); }

  link& link_for_memory(link_id id, link& wire, memory kind) override {
    return kind == memory::host ? wire : links_.try_emplace(id, wire).first->second;
  }

  stream_future copy(std::byte* to, std::span<const std::byte> from) override {
    jobs_.push_back({{to, {}, from.size()}, {{from.data(), 1}}, 1, nullptr});
    return {finished_, finished_->finished() + jobs_.size()};
  }

  void select(dtype type, std::size_t element_size, const reduction& op) override {
    element_size_ = element_size;
    kernel_ = find_kernel(type, op.kind());
  }
  void start(const fold& job) override {
    jobs_.push_back({job, {job.operands.begin(), job.operands.end()}, element_size_, kernel_});
  }
  std::size_t unfinished() override { return jobs_.size(); }

  bool poll() override {
    const bool was_busy = !jobs_.empty();
    for (; !jobs_.empty() && random_.one_in(2); jobs_.pop_front()) {
      late_job& next = jobs_.front();
      next.job.operands = next.operands;
      host_.run(next.job, next.element_size, next.kernel);
      finished_->add_one();
    }
    return was_busy;
  }

 private:
  struct late_job {
    fold job;
    std::vector<fold_operand> operands;
    std::size_t element_size;
    fold_kernel kernel;
  };

  dice& random_;
  host_reducer host_;
  std::size_t element_size_ = 1;
  fold_kernel kernel_ = nullptr;
  std::deque<late_job> jobs_;
  std::shared_ptr<job_count> finished_ = std::make_shared<job_count>();
  std::deque<std::vector<std::byte>> scratch_;
  std::map<link_id, staging_link> links_;
};

}  // namespace

std::shared_ptr<accelerator> make_simulated_device(dice& random) { return std::make_shared<simulated_device>(random); }

}  // namespace rondo::test
