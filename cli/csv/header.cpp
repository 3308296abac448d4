#include "cli/csv/header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "cli/csv/rows.hpp"
#include "cli/csv/typos.hpp"

namespace sandfleet::csv {
namespace {

constexpr int kMostRowsSearched = 100;
constexpr std::size_t kMostColumns = 16'384;
constexpr std::size_t kLongestTitle = 500;

std::string joined(std::span<const std::string> words) { return fmt::format("{}", fmt::join(words, "")); }

bool is_left_out(const WantedColumn& column) { return !column.is_required && column.chosen == "none"; }

// How well a title matches the wanted column, where lower is better. Nothing if it does not match.
std::optional<std::size_t> rank_of(std::string_view title, const WantedColumn& wanted) {
  if (title.size() > kLongestTitle || is_left_out(wanted)) return std::nullopt;
  if (!wanted.chosen.empty() && title == wanted.chosen) return 0;
  const std::vector<std::string> words = words_of(title);
  if (words.empty()) return std::nullopt;
  if (!wanted.chosen.empty()) return words == words_of(wanted.chosen) ? std::optional(1U) : std::nullopt;
  if (title.find('%') != std::string_view::npos) return std::nullopt;  // "CPU %" is no number of CPUs.

  const bool has_suffix = words.size() > 1 && wanted.may_follow_name != nullptr && wanted.may_follow_name(words.back());
  const std::string whole = fmt::format("{}", fmt::join(words, "_"));
  const std::string stem = joined(std::span(words).first(words.size() - (has_suffix ? 1 : 0)));
  for (std::size_t rank = 0; rank < wanted.usual_names.size(); ++rank) {
    const auto is_it = [&](std::string_view name) { return name == whole || name == stem; };
    if (std::ranges::any_of(wanted.usual_names[rank], is_it)) return rank;
  }
  return std::nullopt;
}

std::vector<std::size_t> likeliest_places(const std::vector<std::string>& titles, const WantedColumn& wanted) {
  std::vector<std::size_t> places;
  std::size_t best = SIZE_MAX;
  for (std::size_t place = 0; place < titles.size(); ++place) {
    const auto rank = rank_of(titles[place], wanted);
    if (!rank || *rank > best) continue;
    if (*rank < best) places.clear();
    best = *rank;
    places.push_back(place);
  }
  return places;
}

// The capital B of "MiB" starts no new word.
bool ends_binary_unit(std::string_view word, char next) {
  return next == 'B' && (word == "ki" || word == "mi" || word == "gi");
}

bool starts_with_digit(std::string_view cell) { return !cell.empty() && is_digit(cell.front()); }

// A row that may be the header. A row that lacks the wanted columns still serves to tell the user what the file has.
struct Candidate {
  Header header;
  bool has_key = false;  // The row has the first wanted column.
  // No cell starts with a digit, unlike "Date,2026-03-01" among the details above an export's header.
  bool is_all_words = false;
  int columns_found = 0;

  Candidate() = default;

  Candidate(const Rows& rows, char separator, std::span<const WantedColumn> wanted)
      : header{.separator = separator, .line = rows.line()} {
    for (std::size_t place = 0; place < rows.size(); ++place) header.titles.emplace_back(rows[place]);
    for (const WantedColumn& column : wanted) {
      const std::vector<std::size_t> places = likeliest_places(header.titles, column);
      const auto place =
          places.size() == 1 || (!places.empty() && column.flag != nullptr) ? std::optional(places[0]) : std::nullopt;
      // One column may match two wanted ones, as "Date" does, and then counts once.
      if (place && std::ranges::count(header.places, place) == 0) ++columns_found;
      header.places.push_back(place);
    }
    has_key = header.places.front().has_value();
    is_all_words = std::ranges::none_of(header.titles, starts_with_digit);
  }

  [[nodiscard]] auto merit() const {
    const auto named = std::ranges::count_if(header.titles, [](const std::string& title) { return !title.empty(); });
    return std::tuple(has_key, is_all_words, columns_found, named, header.titles.size());
  }
};

// Keeps the best candidate for the header among the first rows, over all the separators tried.
class Search {
 public:
  Search(Input& input, std::span<const WantedColumn> wanted) : input_(input), wanted_(wanted) {}

  void try_separator(char separator) try {
    Rows rows(input_, separator);
    for (int left = kMostRowsSearched; left > 0 && rows.next() && rows.line() < first_data_line_; --left) {
      if (rows.size() > kMostColumns) {
        too_wide_line_ = rows.line();
        return;
      }
      if (best_.has_key && best_.is_all_words && best_.header.separator == separator &&
          starts_with_digit(rows[*best_.header.places.front()])) {
        // Stop at the first row of data, because a header below it would hide that data.
        first_data_line_ = rows.line();
        return;
      }
      Candidate candidate(rows, separator, wanted_);
      if (candidate.merit() > best_.merit()) best_ = std::move(candidate);
    }
  } catch (const Fault& fault) {
    fault_ = fault.what();  // Not thrown yet, because with the wrong separator sound quotes look broken.
  }

  [[nodiscard]] Header result() const {
    if (!best_.has_key && too_wide_line_)
      input_.fail_at(*too_wide_line_, "it has more than the limit of 16,384 columns");
    if (best_.header.titles.empty() && !fault_.empty()) throw Fault(fault_);
    if (best_.header.titles.empty()) input_.fail("it is empty");
    return best_.header;
  }

 private:
  Input& input_;
  std::span<const WantedColumn> wanted_;
  Candidate best_;
  std::size_t first_data_line_ = SIZE_MAX;
  std::optional<std::size_t> too_wide_line_;
  std::string fault_;
};

std::string separators_to_try(Input& input) {
  std::array<char, 16> buffer{};
  std::string_view start = input.read_at(0, buffer);
  if (start.find('\0') != std::string_view::npos) input.fail("it is not UTF-8 text: save it as \"CSV UTF-8\"");
  take_prefix(start, "\ufeff");
  take_prefix(start, "\"");
  if (start.size() > 4 && same_letters(start.substr(0, 4), "sep=")) return {start[4]};
  return ";,\t|";  // The first wins a tie, so that a lone column may have decimal commas.
}

std::string list_of(const std::vector<std::string>& titles) {
  constexpr std::size_t kMostListed = 12;
  std::string list;
  for (const std::string& title : std::span(titles).first(std::min(titles.size(), kMostListed))) {
    list += (list.empty() ? "" : ", ") + in_quotes(title);
  }
  return titles.size() > kMostListed ? list + " and more" : list;
}

bool is_mistyped(std::string_view title, const WantedColumn& column) {
  if (column.often_mistyped.empty() || title.size() > kLongestTitle) return false;
  std::vector<std::string> words = words_of(title);
  if (words.size() == 2 && column.may_follow_name != nullptr && column.may_follow_name(words.back())) words.pop_back();
  return words.size() == 1 && is_typo_of(words.front(), column.often_mistyped);
}

std::optional<std::string> complaint_about(const WantedColumn& column, const std::vector<std::string>& titles) {
  const std::vector<std::size_t> places = likeliest_places(titles, column);
  if (places.size() > 1 && column.flag != nullptr) {
    return fmt::format("both {} and {} may hold the {}: choose with {}, or rename one", in_quotes(titles[places[0]]),
                       in_quotes(titles[places[1]]), column.what, column.flag);
  }
  if (places.empty() && !column.chosen.empty() && !is_left_out(column)) {
    return fmt::format("{} is {}, but the columns are {}", column.flag, in_quotes(column.chosen), list_of(titles));
  }
  if (places.empty() && column.is_required) {
    return fmt::format("there is no column of {} among {}: call it {}, or name it with {}", column.what,
                       list_of(titles), column.usual_names.front().front(), column.flag);
  }
  const auto typo = std::ranges::find_if(titles, [&](const std::string& title) { return is_mistyped(title, column); });
  if (places.empty() && column.chosen.empty() && typo != titles.end()) {
    return fmt::format("column {0} may hold the {1}: give {2} {0} if it does, or {2} none", in_quotes(*typo),
                       column.what, column.flag);
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> words_of(std::string_view title) {
  std::vector<std::string> words;
  char previous = ' ';
  const auto is_in_word = [](char byte) { return is_letter(byte) || is_digit(byte) || !is_ascii(byte); };
  while (!title.empty()) {
    const char byte = take_space(title) ? ' ' : title.front();
    if (byte != ' ') title.remove_prefix(1);
    if (is_in_word(byte)) {
      if (!is_in_word(previous) || (is_lower(previous) && is_upper(byte) && !ends_binary_unit(words.back(), byte)))
        words.emplace_back();
      words.back() += to_lower(byte);
    }
    previous = byte;
  }
  return words;
}

Header find_header(Input& input, std::span<const WantedColumn> wanted) {
  Search search(input, wanted);
  for (const char separator : separators_to_try(input)) search.try_separator(separator);
  Header header = search.result();
  for (const WantedColumn& column : wanted) {
    if (const auto complaint = complaint_about(column, header.titles)) input.fail_at(header.line, *complaint);
  }
  return header;
}

}  // namespace sandfleet::csv
