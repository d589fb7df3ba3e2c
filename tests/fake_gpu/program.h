// The streaming kernels for one ELEMENT, in both pack widths. Included once for each.

#define JOINED(a, b) a##b
#define JOIN(a, b) JOINED(a, b)
#define QUOTED(a) #a
#define QUOTE(a) QUOTED(a)

namespace JOIN(wide_, ELEMENT) {
constexpr int PACK = 16 / sizeof(ELEMENT);
#include "streams.h"
}

namespace JOIN(narrow_, ELEMENT) {
constexpr int PACK = 1;
#include "streams.h"
}

#undef ELEMENT
