#include "apps/perf/workload.hpp"

#include "apps/common/buffer.hpp"

#include <algorithm>
#include <cmath>

namespace perf {
namespace {

using rondo::dtype;

template <class Visit>
auto with_type(dtype type, Visit visit) {
  switch (type) {
    case dtype::int8: return visit(std::int8_t{});
    case dtype::boolean:
    case dtype::uint8: return visit(std::uint8_t{});
    case dtype::int16: return visit(std::int16_t{});
    case dtype::uint16: return visit(std::uint16_t{});
    case dtype::int32: return visit(std::int32_t{});
    case dtype::uint32: return visit(std::uint32_t{});
    case dtype::int64: return visit(std::int64_t{});
    case dtype::uint64: return visit(std::uint64_t{});
    case dtype::float16: return visit(rondo::float16{});
    case dtype::bfloat16: return visit(rondo::bfloat16{});
    case dtype::float8_e4m3: return visit(rondo::float8_e4m3{});
    case dtype::float8_e5m2: return visit(rondo::float8_e5m2{});
    case dtype::complex64: return visit(std::complex<float>{});
    case dtype::complex128: return visit(std::complex<double>{});
    case dtype::float32: return visit(float{});
    default: return visit(double{});
  }
}

template <class T>
concept complex_number = requires(T value) { value.imag(); };

// A complex element holds the value in both parts.
template <class T>
T element_of(float value) {
  if constexpr (complex_number<T>) {
    return {value, value};
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
bool is_near(T element, double wanted, double tolerance) {
  if constexpr (complex_number<T>) {
    return is_near(element.real(), wanted, tolerance) && is_near(element.imag(), wanted, tolerance);
  } else {
    const auto got = static_cast<double>(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(element));
    return std::abs(got - wanted) <= tolerance * wanted;
  }
}

double rounding_unit(dtype type) {
  switch (type) {
    case dtype::float8_e5m2: return 0x1p-3;
    case dtype::float8_e4m3: return 0x1p-4;
    case dtype::bfloat16: return 0x1p-8;
    case dtype::float16: return 0x1p-11;
    default: return 0x1p-23;
  }
}

bool is_floating(dtype type) {
  return with_type(type, []<class T>(T) { return !std::integral<T>; });
}
bool input_is_one_block(pattern kind) { return kind == pattern::all_gather || kind == pattern::gather; }
bool output_is_one_block(pattern kind) { return kind == pattern::reduce_scatter || kind == pattern::scatter; }
bool has_blocks(pattern kind) {
  return input_is_one_block(kind) || output_is_one_block(kind) || kind == pattern::all_to_all;
}

rondo::buffer_view part_of(rondo::buffer_view all, std::uint64_t first, std::uint64_t count) {
  return {static_cast<std::byte*>(all.data()) + (first * all.element_size()), count, all.type()};
}

}  // namespace

const std::map<std::string, pattern>& pattern_names() {
  using enum pattern;
  static const std::map<std::string, pattern> names{
      {"all_reduce", all_reduce}, {"broadcast", broadcast}, {"reduce", reduce},   {"reduce_scatter", reduce_scatter},
      {"all_gather", all_gather}, {"gather", gather},       {"scatter", scatter}, {"all_to_all", all_to_all},
      {"sendrecv", sendrecv},     {"barrier", barrier}};
  return names;
}

bool reduces(pattern kind) {
  return kind == pattern::all_reduce || kind == pattern::reduce || kind == pattern::reduce_scatter;
}

bool has_root(pattern kind) {
  return kind == pattern::broadcast || kind == pattern::reduce || kind == pattern::gather || kind == pattern::scatter;
}

bool applies_to(rondo::reduction_kind op, dtype type) {
  if (type == dtype::complex64 || type == dtype::complex128) return op == rondo::sum || op == rondo::avg;
  if (type == dtype::boolean) return op != rondo::avg;
  return op < rondo::bit_and || !is_floating(type);
}

workload::workload(rondo::communicator& comm, const measurement& what) : comm_(comm), what_(what) {
  const std::uint64_t blocks = has_blocks(what.kind) ? comm.size() : 1;
  block_ = what.kind == pattern::barrier ? 0 : what.bytes / rondo::size_of(what.type) / blocks;
  total_ = block_ * blocks;
  const std::uint64_t inputs = input_is_one_block(what.kind) ? block_ : total_;
  const std::uint64_t outputs = output_is_one_block(what.kind) ? block_ : total_;
  if (what.in_place && what.kind != pattern::sendrecv) {
    const rondo::buffer_view all = make_buffer(total_);
    host_input_ = inputs < total_ ? part_of(all, block_ * comm.rank(), block_) : all;
    host_output_ = outputs < total_ ? part_of(all, block_ * comm.rank(), block_) : all;
  } else {
    host_input_ = make_buffer(inputs);
    host_output_ = make_buffer(outputs);
  }
  input_ = twins_.empty() ? host_input_ : twins_.front().view_of(host_input_);
  output_ = twins_.empty() ? host_output_ : twins_.back().view_of(host_output_);
  fill();
}

rondo::buffer_view workload::make_buffer(std::uint64_t count) {
  const std::size_t bytes = count * rondo::size_of(what_.type);
  void* const data = what_.buffers == placement::shared_memory
                         ? shared_memory_.emplace_back(comm_.allocate<std::byte>(bytes)).data()
                         : private_memory_.emplace_back(apps::make_buffer<std::byte>(bytes)).data();
  if (what_.buffers == placement::gpu) twins_.emplace_back(private_memory_.back());
  return {data, count, what_.type};
}

double workload::bus_factor() const noexcept {
  const double others = 1.0 - (1.0 / comm_.size());
  if (what_.kind == pattern::all_reduce) return 2 * others;
  return has_blocks(what_.kind) ? others : 1.0;
}

// Small whole numbers, and for sums and products mostly neutral ones, so that every type holds every result exactly.
double workload::input_value(int rank, std::uint64_t index) const {
  auto varied = static_cast<double>(((index * 7) + (index / 251) + (rank * 13UL)) % 61);
  if (what_.type == dtype::boolean) return std::fmod(varied, 2);
  if (what_.type == dtype::float8_e4m3 || what_.type == dtype::float8_e5m2) varied = std::fmod(varied, 2);
  if (!reduces(what_.kind) || (what_.op != rondo::sum && what_.op != rondo::prod && what_.op != rondo::avg))
    return varied + 1;
  const bool takes_part = (rank + index) % comm_.size() < 4;
  if (what_.op == rondo::prod) return takes_part ? 1 + std::fmod(varied, 3) : 1;
  return takes_part ? 1 + std::fmod(varied, 31) : 0;
}

double workload::reduced_value(std::uint64_t index) const {
  auto result = static_cast<std::int64_t>(input_value(0, index));
  for (int rank = 1; rank < comm_.size(); ++rank) {
    const auto next = static_cast<std::int64_t>(input_value(rank, index));
    switch (what_.op) {
      case rondo::prod: result *= next; break;
      case rondo::min: result = std::min(result, next); break;
      case rondo::max: result = std::max(result, next); break;
      case rondo::bit_and: result &= next; break;
      case rondo::bit_or: result |= next; break;
      case rondo::bit_xor: result ^= next; break;
      default: result += next;
    }
  }
  if (what_.type == dtype::boolean) return result == 0 ? 0 : 1;
  if (what_.op != rondo::avg) return static_cast<double>(result);
  const double mean = static_cast<double>(result) / comm_.size();
  return is_floating(what_.type) ? mean : std::trunc(mean);
}

double workload::expected(std::uint64_t index) const {
  const std::uint64_t own = block_ * comm_.rank();
  switch (what_.kind) {
    case pattern::broadcast: return input_value(what_.root, index);
    case pattern::scatter: return input_value(what_.root, own + index);
    case pattern::reduce_scatter: return reduced_value(own + index);
    case pattern::all_gather:
    case pattern::gather: return input_value(static_cast<int>(index / block_), index % block_);
    case pattern::all_to_all: return input_value(static_cast<int>(index / block_), own + (index % block_));
    case pattern::sendrecv: return input_value((comm_.rank() + comm_.size() - 1) % comm_.size(), index);
    default: return reduced_value(index);
  }
}

void workload::fill() {
  std::fill_n(static_cast<std::byte*>(host_output_.data()), host_output_.count() * host_output_.element_size(),
              std::byte{0xff});
  with_type(what_.type, [&]<class T>(T) {
    T* const input = static_cast<T*>(host_input_.data());
    for (std::uint64_t i = 0; i < host_input_.count(); ++i)
      input[i] = element_of<T>(static_cast<float>(input_value(comm_.rank(), i)));
  });
  for (gpu_twin& twin : twins_) twin.upload();
}

std::uint64_t workload::count_wrong() {
  if ((what_.kind == pattern::reduce || what_.kind == pattern::gather) && comm_.rank() != what_.root) return 0;
  if (!twins_.empty()) twins_.back().download();
  // A running mean may round at each rank.
  const bool rounds = reduces(what_.kind) && what_.op == rondo::avg && is_floating(what_.type);
  const double tolerance = rounds ? rounding_unit(what_.type) * comm_.size() : 0;
  return with_type(what_.type, [&]<class T>(T) {
    const T* const output = static_cast<const T*>(host_output_.data());
    std::uint64_t wrong = 0;
    for (std::uint64_t i = 0; i < host_output_.count(); ++i)
      wrong += is_near(output[i], expected(i), tolerance) ? 0 : 1;
    return wrong;
  });
}

rondo::future<void> workload::start() {
  // All ranks make the same calls, so they count alike.
  static std::uint64_t calls = 0;
  const rondo::call_options how{.key = what_.is_keyed ? std::optional(++calls) : std::nullopt};
  switch (what_.kind) {
    case pattern::all_reduce: return comm_.async_all_reduce(input_, output_, what_.op, how);
    case pattern::broadcast: return comm_.async_broadcast(input_, output_, what_.root, how);
    case pattern::reduce: return comm_.async_reduce(input_, output_, what_.op, what_.root, how);
    case pattern::reduce_scatter: return comm_.async_reduce_scatter(input_, output_, what_.op, how);
    case pattern::all_gather: return comm_.async_all_gather(input_, output_, how);
    case pattern::gather: return comm_.async_gather(input_, output_, what_.root, how);
    case pattern::scatter: return comm_.async_scatter(input_, output_, what_.root, how);
    case pattern::all_to_all: return comm_.async_all_to_all(input_, output_, how);
    case pattern::barrier: return comm_.async_barrier(how);
    case pattern::sendrecv: break;
  }
  rondo::group shift;
  shift.send(input_, (comm_.rank() + 1) % comm_.size()).recv(output_, (comm_.rank() + comm_.size() - 1) % comm_.size());
  return comm_.async_group(std::move(shift), how);
}

}  // namespace perf
