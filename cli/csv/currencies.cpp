#include "cli/csv/currencies.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>

namespace sandfleet::csv {
namespace {

bool has_any_word(std::string_view text, std::initializer_list<std::string_view> wanted) {
  const std::vector<std::string> words = words_of(text);
  return std::ranges::find_first_of(words, wanted) != words.end();
}

// Whether a column holds the names of currencies, as "CostCurrency" and "lineItem/CurrencyCode" do.
// "CostInBillingCurrency" and "currency_conversion_rate" hold numbers.
bool holds_currencies(std::string_view title) {
  std::string joined;
  for (const std::string& word : words_of(title)) joined += word;
  if (has_any_word(title, {"in"}) || joined.find("inbilling") != std::string::npos) return false;
  return std::ranges::any_of(
      std::array{"currency", "currencycode", "currencyname", "ccy", "währung", "devise", "moneda"},
      [&](std::string_view ending) { return joined.ends_with(ending); });
}

bool says_dollars(std::string_view cell) {
  return std::ranges::any_of(std::array{"", "usd", "$", "us$", "us dollar", "us dollars", "usd ($)"},
                             [&](std::string_view name) { return same_letters(cell, name); });
}

// A whole cell such as "EUR" or "€", in a column whose title does not say what it holds.
bool is_bare_currency(std::string_view cell) {
  // Other currencies count only in capitals, because "Ron" and "Yuan" may be people.
  const bool is_name = std::ranges::any_of(std::array{"eur", "euro", "euros", "gbp", "chf", "rupees", "francs"},
                                           [&](std::string_view name) { return same_letters(cell, name); });
  return is_name || (cell.size() <= 3 && std::ranges::none_of(cell, is_lower) && names_other_currency(cell));
}

[[noreturn]] void refuse_remark(const Sheet& sheet, std::size_t line, std::string_view cell) {
  sheet.input().fail_at(line, in_quotes(cell) + " says that the bill " + kNotDollars +
                                  ". If it is in dollars, call the column of amounts amount_usd");
}

}  // namespace

bool is_other_currency(std::string_view word) {
  // Codes that are also English words are left out.
  static constexpr std::string_view kNames[] = {
      "aed", "ars", "aud", "bdt", "bgn", "brl",  "cad",  "chf",   "clp",    "cny",    "czk",   "dkk", "egp",
      "eur", "gbp", "hkd", "huf", "idr", "ils",  "inr",  "isk",   "jpy",    "kes",    "krw",   "mxn", "myr",
      "ngn", "nok", "nzd", "pkr", "pln", "qar",  "rmb",  "ron",   "rub",    "sar",    "sek",   "sgd", "thb",
      "twd", "uah", "vnd", "zar", "yen", "yuan", "euro", "euros", "pounds", "rupees", "francs"};
  static constexpr std::string_view kSigns[] = {"€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "₫", "฿", "₴", "₦", "₱", "zł"};
  return std::ranges::count(kNames, word) > 0 ||
         std::ranges::any_of(kSigns, [&](std::string_view sign) { return word.find(sign) != std::string_view::npos; });
}

bool names_other_currency(std::string_view text) {
  const std::size_t sign = text.find('$');
  const std::string_view before = sign == std::string_view::npos ? "" : text.substr(0, sign);
  const bool is_other_dollar = !before.empty() && is_upper(before.back()) && !before.ends_with("US");
  return is_other_dollar || std::ranges::any_of(words_of(text), is_other_currency);
}

CurrencyCheck::CurrencyCheck(Sheet& sheet, std::size_t amount_column)
    : sheet_(sheet), is_settled_(has_any_word(sheet.header().titles[amount_column], {"usd"})) {
  const Header& header = sheet.header();
  const std::string& title = header.titles[amount_column];
  if (names_other_currency(title) || has_any_word(title, {"cents", "micros", "credits", "try", "php", "cop", "pen"})) {
    sheet.input().fail_at(header.line, "column " + in_quotes(title) + " " + kNotDollars);
  }
  if (is_settled_) return;

  for (std::size_t column = 0; column < header.titles.size(); ++column) {
    if (column != amount_column && holds_currencies(header.titles[column])) currency_columns_.push_back(column);
  }
  // A provider may set its prices in one currency and bill in another.
  const auto is_pricing = [&](std::size_t column) { return has_any_word(header.titles[column], {"pricing"}); };
  if (!has_any_word(title, {"pricing"}) && !std::ranges::all_of(currency_columns_, is_pricing)) {
    std::erase_if(currency_columns_, is_pricing);
  }
  if (!currency_columns_.empty()) return;

  for (const auto& [line, cell] : sheet.cells_above_header()) {
    if (names_other_currency(cell)) refuse_remark(sheet, line, cell);
  }
}

void CurrencyCheck::check_row() const {
  if (is_settled_) return;
  const Rows& row = sheet_.row();
  for (const std::size_t column : currency_columns_) {
    if (!says_dollars(row[column])) sheet_.refuse(column, kNotDollars);
  }
  if (!currency_columns_.empty()) return;
  for (std::size_t column = 0; column < std::min(row.size(), sheet_.header().titles.size()); ++column) {
    const std::string_view cell = row[column];
    if (is_bare_currency(cell) || (is_total_label(cell) && names_other_currency(cell))) {
      sheet_.refuse(column, kNotDollars);
    }
  }
}

void CurrencyCheck::check_footer() const {
  if (is_settled_ || !currency_columns_.empty()) return;
  const Rows& row = sheet_.row();
  for (std::size_t column = 0; column < row.size(); ++column) {
    if (names_other_currency(row[column])) refuse_remark(sheet_, row.line(), row[column]);
  }
}

}  // namespace sandfleet::csv
