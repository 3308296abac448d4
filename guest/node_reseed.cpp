// A Node addon that reseeds Node's OpenSSL whenever it is loaded, which JavaScript has no way to do. It uses no C
// library, so it loads on any image.

// NOLINTBEGIN(readability-identifier-naming): the names are OpenSSL's and Node's.
extern "C" int RAND_poll();

extern "C" [[gnu::visibility("default")]] void* napi_register_module_v1(void* /*environment*/, void* exports) {
  if (RAND_poll() != 1) __builtin_trap();  // A new interpreter is better than one that repeats another's keys.
  return exports;
}
// NOLINTEND(readability-identifier-naming)
