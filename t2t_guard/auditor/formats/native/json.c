#include "json.h"

#include <stdlib.h>

enum { WORD = 8, MAX_DEPTH = 32, MAX_NUMBER_BYTES = 40, MAX_CELLS = 1 << 21, ADDITIVE_DIGITS = 4, LONG_LIST = 6 };
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static bool grow(numbers_list *list, size_t capacity) {
    int64_t *at = realloc(list->at, capacity * sizeof *at);
    if (at) *list = (numbers_list){at, list->size, capacity};
    return at != NULL;
}

HOT bool push(numbers_list *list, int64_t value) {
    if (!LIKELY(list->size < list->capacity) && !grow(list, 2 * list->capacity + 1024)) return false;
    list->at[list->size++] = value;
    return true;
}

/* Each `past_` function returns the end of what lies at `at`; NULL if it is something else. The text ends in a line
   break, which none of them passes, so only a look further ahead needs `end`. */

HOT bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }
HOT bool is_among(uint8_t byte, const char *bytes) { return byte && strchr(bytes, byte); }

HOT const uint8_t *past_space(const uint8_t *at) {
    while (*at == ' ' || *at == '\t' || *at == '\r') at++;
    return at;
}

HOT const uint8_t *past_bytes(const uint8_t *at, const uint8_t *end, const void *bytes, size_t size) {
    return (size_t)(end - at) >= size && !memcmp(at, bytes, size) ? at + size : NULL;
}

static const uint8_t *past_digits(const uint8_t *at) {
    const uint8_t *start = at;
    while (is_digit(*at)) at++;
    return at > start ? at : NULL;
}

static const uint8_t *past_string(const uint8_t *at, const uint8_t *end) {
    const uint8_t *start = at++;
    uint64_t all_bits = 0;
    for (; *at != '"'; at++) {
        if (*at < ' ') return NULL;
        all_bits |= *at;
        if (*at == '\\') {
            if (!is_among(*++at, "\"\\/bfnrtu")) return NULL;
            for (int digits = *at == 'u' ? 4 : 0; digits; digits--) {
                if (!is_among(*++at, "0123456789abcdefABCDEF")) return NULL;
            }
        }
        for (; end - at > WORD; at += WORD) { /* While no byte is a quote, a backslash or a control character. */
            uint64_t word = load64(at + 1), quotes = word ^ EACH_BYTE('"'), slashes = word ^ EACH_BYTE('\\');
            uint64_t borrows = (quotes - EACH_BYTE(1)) | (slashes - EACH_BYTE(1)) | (word - EACH_BYTE(' '));
            if (borrows & ~word & EACH_BYTE(0x80)) break;
            all_bits |= word;
        }
    }
    return !(all_bits & EACH_BYTE(0x80)) || is_utf8((span){start, at}) ? at + 1 : NULL;
}

static const uint8_t *past_number(const uint8_t *at, json_column *c) {
    const uint8_t *first = at + (*at == '-'), *whole = past_digits(first), *past = whole;
    if (!past || (*first == '0' && past - first > 1) || (*past == '.' && !(past = past_digits(past + 1)))) return NULL;
    if (past - first > MAX_NUMBER_BYTES) return NULL;
    int64_t value = 0;
    bool is_huge = false;
    for (; first < past; first++) {
        if (*first == '.') continue;
        is_huge |= value > (INT64_MAX - (*first - '0')) / 10;
        value = is_huge ? INT64_MAX : 10 * value + (*first - '0');
    }
    bool is_negative = *at == '-';
    ptrdiff_t magnitude = whole - at - is_negative;
    if (*past == 'e' || *past == 'E') {
        const uint8_t *sign = past + 1, *exponent = sign + is_among(*sign, "+-");
        if (!(past = past_digits(exponent)) || past - exponent > 2 || at[is_negative] == '0') return NULL;
        magnitude += (*sign == '-' ? -1 : 1) * (past[-1] - '0' + (past - exponent > 1 ? 10 * (*exponent - '0') : 0));
    }
    if (past != whole) value = value != 0, is_negative &= magnitude < ADDITIVE_DIGITS;
    else if (is_huge && is_negative) return NULL;
    c->held |= past != whole ? HAS_FLOAT : is_huge ? HAS_INTEGER | HAS_HUGE : HAS_INTEGER;
    return push(&c->values, is_negative ? -value : value) ? past : NULL;
}

/* Python's writer allows the last three. */
static const uint8_t *past_word(const uint8_t *at, const uint8_t *end, json_column *c) {
    static const struct {
        const char *text;
        int held, value;
    } words[] = {{"true", HAS_BOOLEAN, 1}, {"false", HAS_BOOLEAN, 0},
                 {"NaN", HAS_FLOAT, -1},   {"Infinity", HAS_FLOAT, 1}, {"-Infinity", HAS_FLOAT, 1}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        const uint8_t *past = past_bytes(at, end, words[i].text, strlen(words[i].text));
        if (!past) continue;
        c->held |= words[i].held;
        return push(&c->values, words[i].value) ? past : NULL;
    }
    return NULL;
}

/* Nearly all of the text: integers of under eight digits, each before a comma or the list's end. It returns where the
   last one ends, or `at` if there is none. */
HOT const uint8_t *past_short_integers(const uint8_t *at, const uint8_t *end, numbers_list *values) {
    const uint8_t *past = at;
    int64_t *all = values->at;
    size_t size = values->size, capacity = values->capacity;
    while (LIKELY(end - at > WORD + 1 && size < capacity)) {
        bool is_negative = false;
        if (!LIKELY(*at != '-')) is_negative = true, at++;
        uint64_t word = load64(at) ^ EACH_BYTE('0');
        uint64_t others = ((word + EACH_BYTE(0x76)) | word) & EACH_BYTE(0x80); /* The first of them is exact. */
        unsigned count = LIKELY(others) ? lowest_bit(others) / 8 : 0;
        if (!count || (!(word & 0xff) & (count > 1)) || (at[count] != ',' && at[count] != ']')) break;
        /* Neighbouring digits are joined, then pairs, then fours. */
        word <<= 8 * (WORD - count);
        word = (word * (10 << 8 | 1)) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
        word = (word * (100 << 16 | 1)) >> 16 & UINT64_C(0x0000ffff0000ffff);
        int64_t magnitude = (int64_t)((word * (UINT64_C(10000) << 32 | 1)) >> 32);
        all[size++] = is_negative ? -magnitude : magnitude;
        past = at + count;
        if (!LIKELY(*past == ',')) break;
        at = past + 1;
        if (*at == ' ') at++;
    }
    values->size = size;
    return past;
}

static const uint8_t *past_value(json_table *t, const uint8_t *at, const uint8_t *end, json_column *c, int depth,
                                 bool is_in_list);

/* Unless it holds both single values and lists or objects. */
static const uint8_t *past_list(json_table *t, const uint8_t *at, const uint8_t *end, json_column *c, int depth) {
    numbers_list *values = &c->values;
    size_t first = values->size;
    bool has_single = false, has_nested = false;
    if (*(at = past_space(at + 1)) == ']') c->held |= HAS_EMPTY_LIST;
    for (bool more = *at != ']'; more; at = more ? past_space(at + 1) : at) {
        const uint8_t *past = at;
        if (t->decimals && c->is_long) past = t->decimals((span){at, end}, values->at, &values->size, values->capacity);
        if (past == at) past = past_short_integers(at, end, values);
        has_nested |= *at == '[' || *at == '{';
        has_single |= *at != '[' && *at != '{' && *at != 'n';
        if (past != at) c->held |= HAS_INTEGER;
        else if (!(past = past_value(t, at, end, c, depth, true))) return NULL;
        more = *(at = past_space(past)) == ',';
    }
    int64_t length = (int64_t)(values->size - first);
    c->is_long = has_single && length >= LONG_LIST;
    if (has_single && length > c->longest) c->longest = length;
    return *at == ']' && !(has_single && has_nested) ? at + 1 : NULL;
}

/* Keys mostly come in the order in which they first did. */
static json_column *column_at(json_table *t, const uint8_t *at, const uint8_t *end, size_t parent) {
    for (size_t tried = 1; tried < t->count; tried++) {
        t->guess = t->guess + 1 < t->count ? t->guess + 1 : 1;
        json_column *c = &t->columns[t->guess];
        if (c->parent == parent && past_bytes(at, end, c->key.at, span_size(c->key))) return c;
    }
    const uint8_t *past = *at == '"' && t->count < MAX_JSON_COLUMNS ? past_string(at, end) : NULL;
    if (!past) return NULL;
    t->guess = t->count++;
    t->columns[t->guess] = (json_column){.key = {at, past}, .parent = parent};
    return &t->columns[t->guess];
}

/* Unless it has a key twice. */
static const uint8_t *past_object(json_table *t, const uint8_t *at, const uint8_t *end, size_t parent, int depth,
                                  bool is_in_list) {
    int64_t object = ++t->objects;
    at = past_space(at + 1);
    for (bool more = *at != '}'; more; at = more ? past_space(at + 1) : at) {
        json_column *c = column_at(t, at, end, parent);
        if (!c || c->object == object || *(at = past_space(at + span_size(c->key))) != ':') return NULL;
        c->object = object;
        if (!(at = past_value(t, past_space(at + 1), end, c, depth, is_in_list))) return NULL;
        more = *(at = past_space(at)) == ',';
    }
    return *at == '}' ? at + 1 : NULL;
}

static const uint8_t *past_value(json_table *t, const uint8_t *at, const uint8_t *end, json_column *c, int depth,
                                 bool is_in_list) {
    if (depth > MAX_DEPTH) return NULL;
    if (*at == '[') return past_list(t, at, end, c, depth + 1);
    if (*at == '{') return past_object(t, at, end, (size_t)(c - t->columns), depth + 1, is_in_list);
    if (is_digit(at[*at == '-'])) return past_number(at, c);
    if (*at != '"' && *at != 'n') return past_word(at, end, c);
    c->held |= *at == '"' ? HAS_OTHER : is_in_list ? HAS_NULL : IS_NULL;
    return *at == '"' ? past_string(at, end) : past_bytes(at, end, "null", 4);
}

static bool end_row(json_column *c, size_t row) {
    while (c->rows.size < 3 * row) { /* For the lines before its first. */
        if (!push(&c->rows, 0)) return false;
    }
    int64_t length = (int64_t)c->values.size - (row ? c->rows.at[3 * row - 3] : 0), held = c->held;
    int64_t longest = c->longest ? c->longest : length;
    c->most_values = length > c->most_values ? length : c->most_values;
    c->ever_held |= held;
    c->held = c->longest = 0;
    return push(&c->rows, (int64_t)c->values.size) && push(&c->rows, longest) && push(&c->rows, held);
}

/* Once, for as many values as the text's start suggests. Doubling would copy them all again. */
static void make_room(json_table *t, size_t times) {
    for (size_t i = 0; i < t->count; i++) {
        numbers_list *values = &t->columns[i].values;
        if (times * values->size > values->capacity) grow(values, times * values->size);
    }
}

bool parse_json_lines(json_table *t, span text, uint8_t opening) {
    if (span_empty(text) || text.end[-1] != '\n') return false;
    t->count = t->count ? t->count : 1, t->starts.size = 0;
    for (json_column *c = t->columns; c < t->columns + t->count; c++) {
        c->values.size = c->rows.size = 0;
        c->ever_held = c->most_values = 0;
    }
    const uint8_t *sixteenth = text.at + span_size(text) / 16;
    for (const uint8_t *start = text.at, *at; start < text.end; start = at + 1) {
        if (*(at = past_space(start)) == '\n') continue;
        size_t row = t->starts.size;
        at = *at == opening ? past_value(t, at, text.end, t->columns, 0, false) : NULL;
        if (!at || *(at = past_space(at)) != '\n') return false;
        if (row * t->count > MAX_CELLS || !push(&t->starts, start - text.at)) return false;
        for (size_t i = 0; i < t->count; i++) {
            if (!end_row(&t->columns[i], row)) return false;
        }
        if (start < sixteenth && at >= sixteenth) make_room(t, span_size(text) / (size_t)(at - text.at) * 9 / 8);
    }
    return true;
}

void json_table_free(json_table *t) {
    for (size_t i = 0; i < t->count; i++) {
        free(t->columns[i].values.at);
        free(t->columns[i].rows.at);
    }
    free(t->starts.at);
}
