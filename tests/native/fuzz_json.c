/* Reads the fuzzer's input as JSON lines, with just the room that json.h asks for. It aborts when the integers that
   were taken do not spell the text again, or when a line's edge is no line break. */
#include <stdio.h>

#include "fuzz_scanner.h"
#include "json.h"

enum { FIELDS = 3, MARK_DIGITS = 18 };
#define FIRST_MARK UINT64_C(731058642900000000)

static integer_rows new_rows(size_t text_size, size_t rows) {
    return (integer_rows){malloc(text_size / 2 * sizeof(int32_t) + 1), malloc((rows + 1) * sizeof(int64_t))};
}

static void free_rows(integer_rows rows) {
    free(rows.values);
    free(rows.offsets);
}

/* Returns where the row's spelling ends. */
static const uint8_t *require_spelling(const uint8_t *at, integer_rows rows, size_t row, uint64_t *hash) {
    for (int64_t i = rows.offsets[row]; i < rows.offsets[row + 1]; i++) {
        char digits[16];
        size_t size = (size_t)sprintf(digits, "%d", (int)rows.values[i]);
        if (i > rows.offsets[row]) require(*at++ == ',');
        at += *at == ' ';
        at += *at == '-' && !rows.values[i];
        require(!memcmp(at, digits, size));
        at += size;
        *hash = *hash * 31 + (uint64_t)rows.values[i];
    }
    return at;
}

static void check_lifting(span text, uint64_t *hash) {
    size_t size = span_size(text), list = 0;
    uint8_t *rest = malloc(size + 1);
    integer_rows lists = new_rows(size, size / MIN_LIST_BYTES + 1);
    lifted found = lift_lists(text, FIRST_MARK, rest, lists);
    for (size_t i = 0; i < found.rest_size;) {
        char mark[MARK_DIGITS + 3];
        sprintf(mark, "%llu]", (unsigned long long)(FIRST_MARK + list));
        bool is_mark = list < found.lists && i && rest[i - 1] == '[' && found.rest_size - i > MARK_DIGITS &&
                       !memcmp(rest + i, mark, MARK_DIGITS + 1) && memcmp(text.at, mark, MARK_DIGITS + 1);
        if (is_mark) text.at = require_spelling(text.at, lists, list++, hash);
        else require(*text.at++ == rest[i]);
        i += is_mark ? MARK_DIGITS : 1;
    }
    require(span_empty(text) && list == found.lists);
    free(rest);
    free_rows(lists);
}

/* A line is `{`, a value, `,`, a value and `}`. One byte chooses their kinds. Those without integers may repeat. */
static void check_lookalikes(span text, uint8_t kinds, uint64_t *hash) {
    static const uint8_t fixed[] = "{,}\n";
    size_t size = span_size(text), most = size / 4;
    line_field fields[FIELDS] = {{.before = {fixed, fixed + 1}, .kind = (json_kind)(1 + kinds % 5)},
                                 {.before = {fixed + 1, fixed + 2}, .kind = (json_kind)(1 + kinds / 5 % 5)},
                                 {.before = {fixed + 2, fixed + 4}, .kind = NO_VALUE}};
    for (size_t i = 0; i < FIELDS; i++) fields[i].rows = new_rows(size + 2, most);
    if (fields[1].kind > A_LIST) fields[1].again = fields[1].before, fields[1].first = fields[0].kind <= A_LIST;
    int64_t *edges = malloc((most + 1) * sizeof *edges);
    size_t lines = split_lookalikes(text, fields, FIELDS, edges, most);
    require(!lines || edges[lines] == (int64_t)size);
    for (size_t line = 0; line < lines; line++) {
        const uint8_t *start = text.at + edges[line];
        require(memchr(start, '\n', (size_t)(text.end - start)) == text.at + edges[line + 1] - 1);
        if (fields[0].kind == A_LIST) require(*require_spelling(start + 2, fields[0].rows, line, hash) == ']');
        if (fields[0].kind != AN_INTEGER) continue;
        char digits[24];
        int64_t value = fields[0].rows.offsets[line];
        size_t length = (size_t)sprintf(digits, "%lld,", (long long)value);
        require(!memcmp(start + 1 + (start[1] == '-' && !value), digits, length));
    }
    *hash += lines;
    free(edges);
    for (size_t i = 0; i < FIELDS; i++) free_rows(fields[i].rows);
}

uint64_t check_json(const uint8_t *settings, span input) {
    uint64_t hash = 0;
    check_lifting(input, &hash);
    check_lookalikes(input, settings[1], &hash);
    return hash;
}
