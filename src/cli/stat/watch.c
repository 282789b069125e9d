/* The loop of the live view: samples come by the clock, whatever keys are pressed between them. */
#include "base/clock.h"
#include "cli/stat/screen.h"
#include "cli/stat/survey.h"
#include "cli/stat/views.h"

#include <curses.h>
#include <unistd.h>

static int sample(const struct filter *filter, struct scene *scene)
{
	struct snapshot fresh;
	if (survey_take(filter, &fresh) != 0)
		return FAILED;
	snapshot_set_rates(&fresh, &scene->snapshot);
	snapshot_free(&scene->snapshot);
	scene->snapshot = fresh;
	columns_sort(&scene->snapshot, scene->order);
	return 0;
}

static void obey_ordering(struct scene *scene, int key)
{
	struct order *order = &scene->order;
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
	columns_sort(&scene->snapshot, *order);
}

static void obey(struct scene *scene, int key)
{
	if (key == KEY_UP || key == KEY_DOWN)
		scene->selected += key == KEY_UP ? -1 : 1;
	else if (key == KEY_PPAGE || key == KEY_NPAGE)
		scene->selected += key == KEY_PPAGE ? -screen_page() : screen_page();
	else if (key == KEY_HOME || key == KEY_END)
		scene->selected = key == KEY_HOME ? 0 : (long)scene->snapshot.rows.count;
	else
		obey_ordering(scene, key);
}

static int run(const struct stat_options *options, struct scene *scene)
{
	for (uint64_t due = 0;;) {
		if (clock_now() >= due) {
			if (sample(&options->filter, scene) != 0)
				return FAILED;
			due = deadline_after(duration_of_milliseconds(options->interval_ms));
		}
		screen_draw(scene);
		timeout(milliseconds_until(due));
		const int key = getch();
		if (key == 'q' || key == 'Q')
			return 0;
		/* With SIGHUP ignored, nothing else would end us. */
		if (key == ERR && !isatty(STDIN_FILENO))
			return fail("the terminal has gone");
		obey(scene, key);
	}
}

int stat_watch(const struct stat_options *options)
{
	struct scene scene = { .order = { .column = options->sort == COLUMN_COUNT ? COLUMN_SENT : options->sort,
		                          .by_rates = true } };
	if (screen_open() != 0)
		return FAILED;
	const int result = run(options, &scene);
	screen_close();
	snapshot_free(&scene.snapshot);
	return result;
}
