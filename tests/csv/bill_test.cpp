#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "csv/bill_reader.hpp"
#include "tests/csv/text_file.hpp"

namespace sandfleet {
namespace {

struct BillCase {
  const char* behaviour;
  const char* text;
  const char* expected;
  BillOptions options{};
};

std::string bill_in(std::string_view text, const BillOptions& options = {}) {
  return test::outcome_of(text, [&](const std::string& path) {
    std::string shown;
    for (const auto& [day, usd] : read_bill(path, options)) {
      shown += fmt::format("{}{}={}", shown.empty() ? "" : " ", Calendar().timestamp(day.start).substr(5, 8), usd);
    }
    return shown;
  });
}

TEST(Bill, AddsUpEachDay) {
  const BillCase cases[] = {
      {"rows in any order", "date,amount\n2026-03-02,1\n2026-03-01,2\n2026-03-02,0.5\n", "03-01T00=2 03-02T00=1.5"},
      {"a spreadsheet's form", "\ufeffInvoice;\r\n;\r\nDAY;Cost ($)\r\n01.03.2026;1.234,50 $\r\nTotal;1.234,50 $\r\n",
       "03-01T00=1234.5"},
      {"FOCUS", "BilledCost,BillingCurrency,ChargePeriodStart\n2,USD,2026-03-01T00:00:00Z\n", "03-01T00=2"},
      {"the day is as written", "date,usd\n2026-03-01T23:00:00-08:00,2\n", "03-01T00=2"},
      {"days are the zone's", "date,usd\n2026-03-01,2\n", "02-28T23=2", {.calendar = Calendar("Europe/Berlin")}},
      {"a day's only row is its total", "date,item,usd\n2026-03-01,Total,2\n", "03-01T00=2"},
      {"date numbers", "date,usd\n46082,2\n20260302,3\n", "03-01T00=2 03-02T00=3"},
      {"dollars beside another currency", "date,cost,currency,cost_usd\n2026-03-01,9,EUR,2\n", "03-01T00=2"},
      {"flags name columns",
       "on,cost,net\n2026-03-01,9,2\n",
       "03-01T00=2",
       {.date_column = "on", .amount_column = "net"}},
  };
  for (const auto& [behaviour, text, expected, options] : cases)
    EXPECT_EQ(bill_in(text, options), expected) << behaviour;
}

TEST(Bill, ReadsAmountsAsAccountantsWriteThem) {
  const std::pair<std::string, std::string> cases[] = {
      {"$1,234.50", "1234.5"}, {"1 234.5 USD", "1234.5"}, {"US$3", "3"}, {"-$3", "-3"},
      {"$-3", "-3"},           {"($3.00)", "-3"},         {"3-", "-3"},  {"$ -", "0"},
      {"5e-1", "0.5"},
  };
  for (const auto& [cell, usd] : cases)
    EXPECT_EQ(bill_in("date,cost\n2026-03-01,\"" + cell + '"'), "03-01T00=" + usd) << cell;
}

TEST(Bill, RefusesWithTheLine) {
  const BillCase cases[] = {
      {"no amounts", "date,hours\n2026-03-01,1\n", "line 1: there is no column of amounts"},
      {"two amounts", "date,cost,total\n2026-03-01,1,2\n", R"(line 1: both "cost" and "total")"},
      {"no rows", "date,cost\nTotal,0\n", "line 1: there are no rows"},
      {"a total among a day's rows", "date,item,usd\n2026-03-01,cpu,2\n2026-03-01,Total,2\n",
       R"(line 3: "2026-03-01" in column "date" has both a total)"},
      {"a month", "date,cost\n2026-03,1\n", R"(line 2: "2026-03" in column "date" is not a day)"},
      {"no day", "date,cost\n,1\n", R"(line 2: column "date" is empty)"},
      {"not finite", "date,cost\n2026-03-01,inf\n", R"(line 2: "inf" in column "cost" is not a finite)"},
      {"two signs", "date,cost\n2026-03-01,(-1)\n", R"x(line 2: "(-1)" in column "cost" is not an amount)x"},
      {"too much", "date,cost\n2026-03-01,2e12\n", R"(line 2: "2e12" in column "cost" is more than the limit)"},
      {"euros in the title", "date,cost_eur\n2026-03-01,1\n", R"(line 1: column "cost_eur" is not in US dollars)"},
      {"other dollars in a cell", "date,cost\n2026-03-01,CA$1\n", R"(line 2: "CA$1" in column "cost" is not in US)"},
      {"euros in a column", "date,cost,currency\n2026-03-01,1,EUR\n",
       R"(line 2: "EUR" in column "currency" is not in)"},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_THAT(bill_in(text, options), testing::StartsWith(expected)) << behaviour;
  }
}

}  // namespace
}  // namespace sandfleet
