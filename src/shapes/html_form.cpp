#include "page.h"
#include "shapes/forms.h"

namespace pirc {

std::string formatAsHtml(const ShapeDump& dump) {
  // With no `<` in it, the JSON cannot end its script element.
  std::string json;
  for (const char c : formatAsJson(dump)) json += c == '<' ? "\\u003c" : std::string(1, c);
  constexpr std::string_view kMarker = "{{dump}}";
  std::string page(kPage);
  return page.replace(page.find(kMarker), kMarker.size(), json);
}

}  // namespace pirc
