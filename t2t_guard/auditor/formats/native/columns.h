/* Counts rows of plain integers, as long as they have no fault. It reports none: at the first sign of one it
   stops, and checks/batches.py, which is the reference, takes those rows. */
#ifndef T2T_COLUMNS_H
#define T2T_COLUMNS_H

#include "source.h"

/* Row i holds the values from offsets[i] up to offsets[i + 1]. Value 0 lies at `position`. */
typedef struct {
    feature *feature;
    int width;
    bool is_signed;
    source from;
    int64_t position;
    const int64_t *offsets; /* They are not trusted. */
    bool is_pythons;        /* Python holds these rows, and searches them for copies itself. */
} column;

/* So many rows of a file, and where the last one ends. */
typedef struct {
    int64_t rows, end;
} counted_run;

/* Both number the rows from s->record, and move it on. */
/* For a store of one feature. Returns how many of the first rows it counted. */
size_t count_rows(scanner *s, const column *c, size_t rows);
/* Counts all the rows of all the columns, or nothing. No feature may come twice. With `only_familiar`, it counts
   nothing that widens a feature's values or lengths, or is the first to differ in length from its partner. */
bool count_batch(scanner *s, const column *columns, size_t count, size_t rows, bool only_familiar);

#endif
