/* What <fovea/base.h> makes its literals from in C++, which has no compound literals, and no designators that are out
 * of order or repeated. Nothing here is for direct use. */
#if defined(__cplusplus) && !defined(FOVEA_CPLUSPLUS_H)
#define FOVEA_CPLUSPLUS_H

#if defined(_MSVC_TRADITIONAL) && _MSVC_TRADITIONAL
#error "Fovea's macros need the standard preprocessor: compile with /Zc:preprocessor"
#endif

extern "C++" {

#include <atomic>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <type_traits>

namespace fv_detail {

/* A temporary would not outlast its statement. So, as in C, a literal has one object for each place in the code and
 * each frame that reaches it: the type of a lambda tells the place, and its address the frame. */
template <class T, class Place> T *keep(const Place &place, const T &value) {
    struct slot {
        uintptr_t frame;
        slot *next;
        T value;
    };
    static std::atomic<slot *> slots{nullptr};
    const uintptr_t frame = reinterpret_cast<uintptr_t>(&place);
    slot *found = slots.load();
    while (found && found->frame != frame) found = found->next;
    if (!found) {
        found = new slot{frame, slots.load(), value};
        while (!slots.compare_exchange_weak(found->next, found)) continue;
    }
    found->value = value;
    return &found->value;
}

/* The struct whose fields are being assigned. A lambda could name it, but could not capture at namespace scope. */
template <class T> class filling {
  public:
    filling() : value(), outer(innermost()) { innermost() = this; }
    filling(const filling &) = delete;
    ~filling() {
        if (innermost() == this) innermost() = outer;
    }
    static T &fields() { return innermost()->value; }
    static T finish() {
        const filling *done = innermost();
        innermost() = done->outer;
        return done->value;
    }

  private:
    static filling *&innermost() {
        static thread_local filling *last;
        return last;
    }
    T value;
    filling *outer;
};

/* Takes any number, where braces would refuse a narrower type. */
template <class T> struct number {
    template <class Given> number(Given given) : value(static_cast<T>(given)) {}
    operator T() const { return value; }
    T value;
};

template <class T> using plain = typename std::remove_const<T>::type;
template <class T> using given = typename std::conditional<std::is_arithmetic<T>::value, number<plain<T>>, T>::type;

template <class T, size_t Count> struct row { T items[Count]; };

template <class T, size_t Count> row<plain<T>, Count> make_row(const given<T> (&items)[Count]) {
    row<plain<T>, Count> made{};
    for (size_t i = 0; i < Count; i++) made.items[i] = items[i];
    return made;
}

template <class T, size_t Count> int length(const row<T, Count> *) { return static_cast<int>(Count); }
template <class T> const T *address(const T &value) { return &value; }

/* Becomes any struct of a count and a pointer. */
template <class T> struct list {
    template <class List, class = decltype(List::values)> operator List() const { return {count, values}; }
    int64_t count;
    const T *values;
};

template <class T, size_t Count> list<T> make_list(const row<T, Count> *kept) { return {Count, kept->items}; }

/* A struct of a count and an array. */
template <class Box, class T, size_t Count> Box make_box(const row<T, Count> &items) {
    struct {
        int64_t count;
        T items[(sizeof(Box) - sizeof(int64_t)) / sizeof(T)];
    } box{Count, {}};
    static_assert(sizeof box == sizeof(Box) && sizeof items <= sizeof box.items, "there are too many axes");
    for (size_t i = 0; i < Count; i++) box.items[i] = items.items[i];
    Box made;
    memcpy(&made, &box, sizeof made);
    return made;
}

} // namespace fv_detail
}

/* clang-format off */
#define FV_ROW(type, ...) fv_detail::make_row<type>({__VA_ARGS__})
#define FV_ADDRESS(type, ...) static_cast<const type *>(fv_detail::keep([] {}, type(__VA_ARGS__)))
#define FV_ELEMENTS(type, ...) (&fv_detail::keep([] {}, FV_ROW(type, __VA_ARGS__))->items[0])
#define FV_LENGTH(type, ...) fv_detail::length(true ? nullptr : fv_detail::address(FV_ROW(type, __VA_ARGS__)))
#define FV_LIST(type, ...) fv_detail::make_list(fv_detail::keep([] {}, FV_ROW(type, __VA_ARGS__)))
#define FV_BOX(box, type, ...) (fv_detail::make_box<box>(FV_ROW(type, __VA_ARGS__)))

/* Each ".field = value" becomes an assignment, and each empty argument nothing. A 41st does not compile. */
#define FV_FIELDS(type, ...)                                                                                           \
    (static_cast<void>(fv_detail::filling<type>()),                                                                    \
     FV_ASSIGN_40(fv_detail::filling<type>::fields(), __VA_ARGS__,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,),           \
     fv_detail::filling<type>::finish())
#define FV_ASSIGN_8(to, a, b, c, d, e, f, g, h, ...)                                                                   \
    static_cast<void>(to a), static_cast<void>(to b), static_cast<void>(to c), static_cast<void>(to d),                \
    static_cast<void>(to e), static_cast<void>(to f), static_cast<void>(to g), static_cast<void>(to h)
#define FV_AFTER_8(a, b, c, d, e, f, g, h, ...) __VA_ARGS__
#define FV_ASSIGN_40(to, ...) FV_ASSIGN_8(to, __VA_ARGS__), FV_ASSIGN_32(to, FV_AFTER_8(__VA_ARGS__))
#define FV_ASSIGN_32(to, ...) FV_ASSIGN_8(to, __VA_ARGS__), FV_ASSIGN_24(to, FV_AFTER_8(__VA_ARGS__))
#define FV_ASSIGN_24(to, ...) FV_ASSIGN_8(to, __VA_ARGS__), FV_ASSIGN_16(to, FV_AFTER_8(__VA_ARGS__))
#define FV_ASSIGN_16(to, ...) FV_ASSIGN_8(to, __VA_ARGS__), FV_ASSIGN_LAST(to, FV_AFTER_8(__VA_ARGS__))
#define FV_ASSIGN_LAST(to, ...) FV_ASSIGN_8(to, __VA_ARGS__), FV_NO_MORE(FV_AFTER_8(__VA_ARGS__))
#define FV_NO_MORE(...) FV_NOT_EVEN_ONE(__VA_ARGS__)
#define FV_NOT_EVEN_ONE(too_many, ...) static_cast<void>(0 too_many)
/* clang-format on */

#endif
