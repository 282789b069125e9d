/* The loop of shunt stat --watch. It takes a snapshot at a fixed interval, whatever keys are pressed in between. */
#include "base/clock.h"
#include "cli/stat/scan.h"
#include "cli/stat/screen.h"
#include "cli/stat/views.h"

#include <curses.h>
#include <unistd.h>

static int sample(const struct filter *filter, struct view_state *view_state)
{
	struct snapshot fresh;
	if (scan_processes(filter, &fresh) != 0)
		return FAILED;
	snapshot_set_rates(&fresh, &view_state->snapshot);
	snapshot_free(&view_state->snapshot);
	view_state->snapshot = fresh;
	columns_sort(&view_state->snapshot, view_state->order);
	return 0;
}

static void handle_sort_key(struct view_state *view_state, int key)
{
	struct order *order = &view_state->order;
	if (key == '<' || key == KEY_LEFT)
		order->column = (order->column + COLUMN_COUNT - 1) % COLUMN_COUNT;
	else if (key == '>' || key == KEY_RIGHT)
		order->column = (order->column + 1) % COLUMN_COUNT;
	else if (key == 'r')
		order->is_reversed = !order->is_reversed;
	else if (key == 't')
		order->by_rates = !order->by_rates;
	else
		return;
	columns_sort(&view_state->snapshot, *order);
}

static void handle_key(struct view_state *view_state, int key)
{
	if (key == KEY_UP || key == KEY_DOWN)
		view_state->selected += key == KEY_UP ? -1 : 1;
	else if (key == KEY_PPAGE || key == KEY_NPAGE)
		view_state->selected += key == KEY_PPAGE ? -screen_page() : screen_page();
	else if (key == KEY_HOME || key == KEY_END)
		view_state->selected = key == KEY_HOME ? 0 : (long)view_state->snapshot.rows.count;
	else if (key == 'p')
		*view_state = (struct view_state){ view_state->snapshot, view_state->order,
			                           .shows_processes = !view_state->shows_processes };
	else
		handle_sort_key(view_state, key);
}

static int run(const struct stat_options *options, struct view_state *view_state)
{
	for (uint64_t due = 0;;) {
		if (clock_now() >= due) {
			if (sample(&options->filter, view_state) != 0)
				return FAILED;
			due = deadline_after(duration_of_milliseconds(options->interval_ms));
		}
		screen_draw(view_state);
		timeout(milliseconds_until(due));
		const int key = getch();
		if (key == 'q' || key == 'Q')
			return 0;
		/* The terminal has gone. If SIGHUP is ignored, nothing else would end the command. */
		if (key == ERR && !isatty(STDIN_FILENO))
			return fail("the terminal has gone");
		handle_key(view_state, key);
	}
}

int stat_watch(const struct stat_options *options)
{
	struct view_state view_state = {
		.order = { .column = options->sort == COLUMN_COUNT ? COLUMN_SENT : options->sort, .by_rates = true },
		.shows_processes = options->shows_totals
	};
	if (screen_open() != 0)
		return FAILED;
	const int result = run(options, &view_state);
	screen_close();
	snapshot_free(&view_state.snapshot);
	return result;
}
