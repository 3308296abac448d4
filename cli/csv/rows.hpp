#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/csv/characters.hpp"
#include "cli/csv/input.hpp"

struct csv_parser;  // NOLINT(readability-identifier-naming)

namespace sandfleet::csv {

// A cursor over a file's rows from its start, which holds only a chunk of them at a time. The Input must outlive it.
class Rows {
 public:
  Rows(Input& input, char separator);
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows();

  // Moves to the next row that is not blank. False at the end. Throws Fault at broken quotes and at a row that is too
  // long.
  [[nodiscard]] bool next();

  [[nodiscard]] std::size_t line() const { return row_.line; }  // Where the row starts.
  [[nodiscard]] std::size_t size() const { return row_.end_cell - row_.first_cell; }
  [[nodiscard]] std::size_t bytes_read() const { return offset_; }

  // The cell, without the spaces around it. Empty beyond the row's end.
  [[nodiscard]] std::string_view operator[](std::size_t column) const {
    if (column >= size()) return {};
    const std::size_t start = cell_bounds_[row_.first_cell + column];
    return trimmed({text_.data() + start, cell_bounds_[row_.first_cell + column + 1] - start});
  }

 private:
  struct Row {
    std::size_t line = 0;
    std::size_t first_cell = 0;
    std::size_t end_cell = 0;
  };

  static void on_cell(void* bytes, std::size_t size, void* self);
  static void on_row(int terminator, void* self);

  void forget_finished_rows();
  void read_chunk();
  void parse(std::string_view bytes);

  Input& input_;
  std::unique_ptr<csv_parser> parser_;
  std::vector<char> chunk_;
  std::size_t offset_ = 0;
  bool is_at_end_ = false;
  const char* fault_ = nullptr;  // Thrown once the rows before it are used up.

  std::string text_;  // The cells' bytes, end to end.
  std::vector<std::size_t> cell_bounds_{0};
  std::vector<Row> rows_;
  std::size_t next_row_ = 0;
  Row row_;

  Row open_row_{.line = 1};
  bool follows_carriage_return_ = false;
};

}  // namespace sandfleet::csv
