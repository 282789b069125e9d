/* The default output of shunt stat: one line for each connection, so that grep finds all of it. */
#include "cli/colour.h"
#include "cli/stat/text.h"
#include "cli/stat/totals_text.h"
#include "cli/stat/views.h"

static void print_cell(enum column column, const char *text, int width, enum colour colour)
{
	if (width == 0)
		return;
	const int padding = column == COLUMN_REASON ? 0 : width - text_width(text);
	const int before = column_styles[column].is_number ? padding : 0;
	printf("%*s", before, "");
	colour_print(stdout, colour, "%s", text);
	printf("%*s%s", padding - before, "", column == COLUMN_REASON ? "" : "  ");
}

static void end_row(const struct row *row)
{
	if (row_remedy(row))
		printf("; %s", row_remedy(row));
	if (row_code(row))
		printf(" [%s]", row_code(row));
	putchar('\n');
}

static void print_line(const char *line, bool is_title, void *unused)
{
	(void)unused;
	colour_print(stdout, is_title ? COLOUR_BOLD : COLOUR_NONE, "%s", line);
	putchar('\n');
}

void stat_print_totals(const struct snapshot *snapshot)
{
	totals_as_text(snapshot, print_line, NULL);
}

void stat_print_table(const struct snapshot *snapshot)
{
	int widths[COLUMN_COUNT];
	struct quantity_text room;
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		widths[column] = column_width(column, snapshot, false);
		print_cell(column, column_title(column, false), widths[column], COLOUR_BOLD);
	}
	putchar('\n');
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		const struct row *row = snapshot_row(snapshot, i);
		const enum colour of_path = row_is_fast(row) ? COLOUR_GREEN : COLOUR_YELLOW;
		for (enum column column = 0; column < COLUMN_COUNT; column++)
			print_cell(column, column_text(column, row, false, &room), widths[column],
			           column == COLUMN_PATH ? of_path : COLOUR_NONE);
		end_row(row);
	}
}
