#include "report/focus.hpp"

#include <nlohmann/json.hpp>

namespace sandfleet {
namespace {

using Category = FocusCharge::Category;

const char* name_of(Category category) {
  if (category == Category::usage) return "Usage";
  return category == Category::purchase ? "Purchase" : "Adjustment";
}

const char* frequency_of(Category category) {
  if (category == Category::usage) return "Usage-Based";
  return category == Category::purchase ? "Recurring" : "One-Time";
}

std::vector<std::pair<const char*, Cell>> columns_of(const FocusCharge& charge, const Calendar& calendar) {
  const Calendar utc;
  const Period month = calendar.period_of(charge.period.start, TimeUnit::month);
  const auto seconds = charge.sandbox_seconds;
  const auto tags = nlohmann::json(charge.tags).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return {{"BilledCost", charge.usd},
          {"EffectiveCost", charge.usd},
          {"ListCost", charge.usd},
          {"ContractedCost", charge.usd},
          {"BillingCurrency", "USD"},
          {"BillingAccountId", "sandfleet"},
          {"BillingAccountName", "sandfleet"},
          {"BillingPeriodStart", utc.timestamp(month.start)},
          {"BillingPeriodEnd", utc.timestamp(month.end)},
          {"ChargePeriodStart", utc.timestamp(charge.period.start)},
          {"ChargePeriodEnd", utc.timestamp(std::chrono::ceil<std::chrono::seconds>(charge.period.end))},
          {"ChargeCategory", name_of(charge.category)},
          {"ChargeClass", {}},
          {"ChargeFrequency", frequency_of(charge.category)},
          {"ChargeDescription", charge.description},
          {"ConsumedQuantity", seconds ? Cell(*seconds) : Cell()},
          {"ConsumedUnit", seconds ? Cell("Seconds") : Cell()},
          {"PricingQuantity", seconds.value_or(1)},
          {"PricingUnit", seconds ? "Seconds" : "Units"},
          {"ProviderName", charge.provider},
          {"PublisherName", charge.provider},
          {"InvoiceIssuerName", charge.provider},
          {"ServiceCategory", "Compute"},
          {"ServiceName", "Sandboxes"},
          {"SubAccountId", charge.tenant},
          {"SubAccountName", charge.tenant},
          {"Tags", charge.tags.empty() ? Cell() : Cell(tags)}};
}

}  // namespace

Table focus_table(const std::vector<FocusCharge>& charges, const Calendar& calendar) {
  Table table;
  for (const auto& [name, cell] : columns_of({}, calendar)) table.columns.push_back({name});
  for (const FocusCharge& charge : charges) {
    std::vector<Cell>& row = table.rows.emplace_back();
    for (auto& [name, cell] : columns_of(charge, calendar)) row.push_back(std::move(cell));
  }
  return table;
}

}  // namespace sandfleet
