#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/csv/bill_reader.hpp"
#include "tests/cli/csv/text_file.hpp"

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
      {"totals of one kind", "date,item,usd\n2026-03-02,Total for Mar 2,2\n2026-03-03,Total for Mar 3,3\n",
       "03-02T00=2 03-03T00=3"},
      {"date numbers", "date,usd\n46082,2\n20260302,3\n", "03-01T00=2 03-02T00=3"},
      {"dollars beside another currency", "date,cost,currency,cost_usd\n2026-03-01,9,EUR,2\n", "03-01T00=2"},
      {"prices in another currency",
       "date,CostInBillingCurrency,BillingCurrency,PricingCurrency\n2026-03-01,2,USD,EUR\n", "03-01T00=2"},
      {"a name that has the word total", "date,item,usd\n2026-03-01,cpu,2\n2026-03-01,Total Energies,3\n",
       "03-01T00=5"},
      {"flags name columns",
       "on,cost,net\n2026-03-01,9,2\n",
       "03-01T00=2",
       {.date_column = "on", .amount_column = "net"}},
  };
  for (const auto& [behaviour, text, expected, options] : cases)
    EXPECT_EQ(bill_in(text, options), expected) << behaviour;
}

TEST(Bill, KeepsEachRowsPeriod) {
  const BillCase cases[] = {
      {"an instant ends it", "ChargePeriodStart,ChargePeriodEnd,usd\n2026-03-01T00:00Z,2026-03-08T00:00Z,7\n",
       "03-01+7=7"},
      {"up to a second before", "start,end,usd\n2026-03-01 00:00,2026-03-07 23:59:59,7\n", "03-01+7=7"},
      {"hours are of their day", "start,end,usd\n2026-03-01 23:00,2026-03-02 00:00,1\n", "03-01+1=1"},
      {"a month to its last day", "Start date,End date,usd\n2026-03-01,2026-03-31,1\n", "03-01+31=1"},
      {"a month to the next", "period_start,period_end,usd\n2026-03-15,2026-04-15,1\n", "03-15+31=1"},
      {"ends that are the next start", "from,to,usd\n2026-03-01,2026-03-02,1\n2026-03-02,2026-03-03,2\n",
       "03-01+1=1 03-02+1=2"},
      {"ends that are the last day", "from,to,usd\n2026-03-02,2026-03-08,1\n2026-03-09,2026-03-15,2\n",
       "03-02+7=1 03-09+7=2"},
      {"months by name", "month,usd\n2026-02,1\nMarch 2026,2\n", "02-01+28=1 03-01+31=2"},
      {"only the firsts of months", "date,usd\n2026-02-01,1\n2026-03-01,2\n", "02-01+28=1 03-01+31=2"},
      {"a fee over the month's days", "from,to,usd\n2026-03-05,,2\n2026-03-01,2026-03-31,150\n2026-04-01,,3\n",
       "03-01+31=152 04-01+1=3"},
      {"the invoice's date is not the row's", "Date,Period start,Period end,usd\n2026-12-01,2026-11-01,2026-11-30,3\n",
       "11-01+30=3"},
      {"a date after the billing period",
       "date,BillingPeriodStart,BillingPeriodEnd,usd\n2026-04-01,2026-03-01,2026-04-01,2\n", "03-01+31=2"},
      {"months that turn in the afternoon",
       "start,end,usd\n2026-02-15 14:00,2026-03-15 13:00,1\n2026-03-15 13:00,2026-04-15 13:00,2\n",
       "02-15+28=1 03-15+31=2"},
      {"the invoice's period is not the row's",
       "date,BillingPeriodStart,BillingPeriodEnd,usd\n2026-03-05,2026-03-01,2026-03-31,2\n", "03-05+1=2"},
  };
  const auto show_periods = [](const std::string& path) {
    std::string shown;
    for (const auto& [days, usd] : read_bill(path, {})) {
      shown += fmt::format("{}{}+{}={}", shown.empty() ? "" : " ", Calendar().timestamp(days.start).substr(5, 5),
                           days.length() / std::chrono::days(1), usd);
    }
    return shown;
  };
  for (const BillCase& each : cases)
    EXPECT_EQ(test::outcome_of(each.text, show_periods), each.expected) << each.behaviour;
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
      {"a year", "date,cost\n2026,1\n", R"(line 2: "2026" in column "date" is not a day)"},
      {"an end before its start", "from,to,usd\n2026-03-02,2026-03-01,1\n",
       R"(line 2: "2026-03-01" in column "to" is before)"},
      {"an end that may be included", "from,to,usd\n2026-03-02,2026-03-08,1\n",
       R"(line 2: the day in column "to" may be)"},
      {"a total on the invoice's day", "date,item,usd\n2026-03-01,cpu,2\n2026-04-01,Amount due (incl. VAT),2.4\n",
       R"(line 3: "2026-04-01" in column "date" has both a total)"},
      {"a total of a project", "date,item,usd\n2026-03-01,cpu,2\n2026-03-01,ram,1\n2026-03-01,Total for Apollo,3\n",
       R"(line 4: "2026-03-01" in column "date" has both a total)"},
      {"two kinds of total", "date,item,usd\n2026-03-01,Subtotal,2\n2026-03-01,Total due,2\n",
       R"(line 3: "2026-03-01" in column "date" has another kind of total)"},
      {"a month's total first", "date,item,usd\n2026-03-01,Total for March,2\n2026-03-01,cpu,2\n",
       R"(line 3: "2026-03-01" in column "date" has both a total)"},
      {"a project's total first", "date,item,usd\n2026-03-01,Total for Apollo,3\n2026-03-01,a,2\n2026-03-01,b,1\n",
       "line 2: this total is the sum"},
      {"a total with a due date", "date,item,usd\n2026-03-01,cpu,2\n2026-03-02,Total due by Apr 15,2.4\n",
       R"(line 3: "2026-03-02" in column "date" has both a total)"},
      {"euros in the footer", "date,cost\n2026-03-01,1\nTotal (EUR),1\n", R"x(line 3: "Total (EUR)" says)x"},
      {"euros by name", "date,cost,unit\n2026-03-01,1,Euro\n", R"(line 2: "Euro" in column "unit" is not in US)"},
      {"a total in any language", "date,item,usd\n2026-03-01,cpu,20\n2026-03-01,ram,11.2\n2026-03-01,Razem,31.2\n",
       "line 4: the last row is the sum"},
      {"euros above the header", "All amounts in EUR\ndate,cost\n2026-03-01,1\n",
       R"(line 1: "All amounts in EUR" says)"},
      {"euros in any column", "date,cost,unit\n2026-03-01,1,€\n", R"(line 2: "€" in column "unit" is not in US)"},
      {"any currency in its column", "date,cost,BillingCurrencyCode\n2026-03-01,1,MAD\n", R"(line 2: "MAD" in column)"},
      {"cents",
       "date,amount_cents\n2026-03-01,1\n",
       R"(line 1: column "amount_cents" is not in US)",
       {.amount_column = "amount_cents"}},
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
