#include "cli/csv/rows.hpp"

#include <csv.h>

#include <algorithm>

namespace sandfleet::csv {
namespace {

constexpr std::size_t kBlockBytes = 65'536;
constexpr std::size_t kMostRowBytes = 16 << 20;
constexpr unsigned char kLenient = CSV_REPALL_NL | CSV_STRICT_FINI;
constexpr unsigned char kStrict = kLenient | CSV_STRICT;

}  // namespace

Rows::Rows(Input& input, char separator) : input_(input), parser_(std::make_unique<csv_parser>()), chunk_(kBlockBytes) {
  csv_init(parser_.get(), kStrict);
  csv_set_delim(parser_.get(), separator);
  csv_set_blk_size(parser_.get(), kBlockBytes);
}

Rows::~Rows() { csv_free(parser_.get()); }

bool Rows::next() {
  while (next_row_ == rows_.size()) {
    if (fault_ != nullptr) input_.fail_at(open_row_.line, fault_);
    if (is_at_end_) return false;
    forget_finished_rows();
    read_chunk();
  }
  row_ = rows_[next_row_++];
  return true;
}

void Rows::on_cell(void* bytes, std::size_t size, void* self) {
  Rows& rows = *static_cast<Rows*>(self);
  rows.text_.append(static_cast<const char*>(bytes), size);
  rows.cell_bounds_.push_back(rows.text_.size());
  ++rows.open_row_.end_cell;
}

void Rows::on_row(int terminator, void* self) {
  Rows& rows = *static_cast<Rows*>(self);
  const Row row = rows.open_row_;
  const std::string_view text = std::string_view(rows.text_).substr(rows.cell_bounds_[row.first_cell]);
  if (!trimmed(text).empty()) rows.rows_.push_back(row);

  const bool is_rest_of_crlf = terminator == '\n' && rows.follows_carriage_return_ && row.first_cell == row.end_cell;
  rows.follows_carriage_return_ = terminator == '\r';
  std::size_t lines = is_rest_of_crlf ? 0 : 1;
  if (text.find('\n') != std::string_view::npos) lines += std::ranges::count(text, '\n');
  rows.open_row_ = {.line = row.line + lines, .first_cell = row.end_cell, .end_cell = row.end_cell};
}

void Rows::forget_finished_rows() {
  rows_.clear();
  next_row_ = 0;
  const std::size_t cells = open_row_.first_cell;
  if (cells == 0) return;
  const std::size_t bytes = cell_bounds_[cells];
  text_.erase(0, bytes);
  cell_bounds_.erase(cell_bounds_.begin(), cell_bounds_.begin() + static_cast<std::ptrdiff_t>(cells));
  for (std::size_t& bound : cell_bounds_) bound -= bytes;
  open_row_.first_cell = 0;
  open_row_.end_cell -= cells;
}

void Rows::read_chunk() {
  if (text_.size() + cell_bounds_.size() + parser_->entry_pos > kMostRowBytes) {
    fault_ = "the row is longer than the limit of 16 MiB: is a closing quote missing?";
    return;
  }
  std::string_view bytes = input_.read_at(offset_, chunk_);
  const bool is_first = offset_ == 0;
  offset_ += bytes.size();
  is_at_end_ = bytes.empty();
  if (is_first) take_prefix(bytes, "\ufeff");
  parse(bytes);
  if (is_at_end_ && csv_fini(parser_.get(), on_cell, on_row, this) != 0) fault_ = "a quote is opened and never closed";
}

// Parses strictly, or an unmatched quote could swallow the rows after it. A quote inside an unquoted cell is only a
// character, though, so that one byte is parsed leniently.
void Rows::parse(std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(csv_parse(parser_.get(), bytes.data(), bytes.size(), on_cell, on_row, this));
    if (bytes.empty()) return;
    if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
    if (parser_->quoted != 0) {
      fault_ = "a quoted cell goes on after its closing quote: a quote inside one must be doubled";
      return;
    }
    csv_set_opts(parser_.get(), kLenient);
    bytes.remove_prefix(csv_parse(parser_.get(), bytes.data(), 1, on_cell, on_row, this));
    csv_set_opts(parser_.get(), kStrict);
  }
}

}  // namespace sandfleet::csv
