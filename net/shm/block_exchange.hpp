#pragma once

#include <boost/container/static_vector.hpp>

#include <atomic>
#include <cstdint>
#include <optional>

namespace rondo::detail {

/// One end's account of the blocks of shared memory through which a link's payloads pass.
///
/// A block goes with its last payload: the receiver keeps it, and uses it for its own next send. So when data flows
/// both ways, each end writes memory that it has just read, and that is in its own cache. With a fixed ring for each
/// direction, every line would first have to be taken back from the reader, which makes a copy two to five times as
/// slow. When data flows one way, the receiver hands over the blocks that it has too many of.
///
/// All those blocks may be on their way in one direction. So each end also has a spare, which always comes back to it:
/// otherwise it might have to receive before it could send, and a plan that does the opposite would never end.
class block_exchange {
 public:
  /// The first two are the spares.
  static constexpr std::uint32_t block_count = 8;
  /// An end hands over what it has beyond this, besides its spare.
  static constexpr std::uint32_t most_kept = 4;
  /// The same for an end that has only read for a while, so that a stream in one direction has most of the blocks.
  static constexpr std::uint32_t most_kept_by_reader = 1;

  /// Where a payload lies.
  struct extent {
    std::uint64_t offset;
    /// It is known to be the last in its block. Otherwise the block ends when a payload comes in another.
    bool ends_block;
  };

  /// Each of the two words is written by one end, which flips a block's bit to hand that block over.
  block_exchange(std::size_t block_size, bool dialled, std::atomic<std::uint32_t>& to_peer,
                 const std::atomic<std::uint32_t>& from_peer);

  /// Room for a payload, or nothing until the peer has read some of this end's.
  std::optional<extent> reserve(std::size_t size);
  /// This end has read a payload. Payloads are read in order. True if it has handed a block over.
  bool consume(extent read);

 private:
  void collect();
  void keep(std::uint32_t block);
  void hand_over(std::uint32_t block);

  std::size_t block_size_;
  std::atomic<std::uint32_t>& to_peer_;
  const std::atomic<std::uint32_t>& from_peer_;
  std::uint32_t spare_;
  bool has_spare_ = true;
  std::uint32_t given_ = 0;
  std::uint32_t taken_ = 0;
  /// The one used most recently is last.
  boost::container::static_vector<std::uint32_t, 2 * block_count> free_;

  /// Where the next payload goes, and how much room its block has left.
  std::uint64_t write_at_ = 0;
  std::size_t room_ = 0;
  bool has_read_since_writing_ = false;
  std::uint32_t kept_since_writing_ = 0;
  /// The block in which the peer may put its next payload.
  std::optional<std::uint32_t> reading_;
};

}  // namespace rondo::detail
