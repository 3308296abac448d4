#include "worker/disks/extents.hpp"

#include "tests/support/property.hpp"

namespace sandfleet {
namespace {

RC_GTEST_PROP(KnownBlocks, TraceEachByteToWhereItWasFirstMet, ()) {
  KnownBlocks known;
  std::map<std::int64_t, std::pair<int, std::int64_t>> first_met;  // A file and an offset, by position.
  for (int file = 0; file < 12; ++file) {
    const Extent extent{.offset = test::draw(0, 50), .position = test::draw(0, 50), .bytes = test::draw(1, 20)};
    std::int64_t done = 0;
    for (const KnownBlocks::Piece& piece : known.add(file, extent)) {
      RC_ASSERT(piece.offset == extent.offset + done);
      for (std::int64_t byte = 0; byte < piece.bytes; ++byte, ++done) {
        const auto expected = first_met.try_emplace(extent.position + done, file, extent.offset + done).first->second;
        RC_ASSERT(std::pair(piece.first_file, piece.first_offset + byte) == expected);
      }
    }
    RC_ASSERT(done == extent.bytes);
  }
}

}  // namespace
}  // namespace sandfleet
