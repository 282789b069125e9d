#include "cli/stat/screen.h"

#include "cli/colour.h"
#include "cli/stat/text.h"
#include "cli/stat/totals_text.h"

#include <curses.h>
#include <unistd.h>

enum { HEAD_LINES = 2, FOOT_LINES = 3, REASON_WIDTH_MIN = 16, PAIR_FAST = 1, PAIR_SLOW };

static SCREEN *terminal;
static bool is_coloured;

int screen_open(void)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return fail("--watch needs a terminal: for a pipe or a file, leave it out or use --json");
	terminal = newterm(NULL, stdout, stdin);
	if (!terminal || !tigetstr("cup")) {
		const char *name = getenv("TERM");
		screen_close();
		return fail("--watch cannot draw on a terminal of type '%s': set TERM, as in TERM=xterm",
		            name ? name : "");
	}
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	is_coloured = colour_is_wanted(stdout) && has_colors() && start_color() == OK;
	if (is_coloured) {
		const short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
		init_pair(PAIR_FAST, COLOR_GREEN, background);
		init_pair(PAIR_SLOW, COLOR_YELLOW, background);
	}
	return 0;
}

void screen_close(void)
{
	if (!terminal)
		return;
	endwin();
	delscreen(terminal);
	terminal = NULL;
}

long screen_page(void)
{
	return LINES > HEAD_LINES + FOOT_LINES ? LINES - HEAD_LINES - FOOT_LINES : 1;
}

/* Draws text, cut off at the right edge, where curses would wrap it. */
static void put(int y, int x, attr_t attributes, const char *text)
{
	attrset((int)attributes);
	mvaddnstr(y, x, text, text_fit(text, COLS - x));
}

/* A narrow screen loses columns, though never the one that is sorted by. Their width is then 0. */
static void lay_out(const struct view_state *view_state, int widths[COLUMN_COUNT])
{
	static const enum column least_needed_first[] = { COLUMN_REASON,   COLUMN_WAY,      COLUMN_FACE, COLUMN_SLEEPS,
		                                          COLUMN_LOCAL,    COLUMN_MESSAGES, COLUMN_PEER, COLUMN_PID,
		                                          COLUMN_RECEIVED, COLUMN_SENT };
	/* Room for any figure and for the sorting mark, so that columns stand still. */
	static const int least[COLUMN_COUNT] = {
		[COLUMN_PID] = 4,      [COLUMN_PROCESS] = 8, [COLUMN_FACE] = 5,
		[COLUMN_PATH] = 5,     [COLUMN_SENT] = 9,    [COLUMN_RECEIVED] = 9,
		[COLUMN_MESSAGES] = 9, [COLUMN_SLEEPS] = 9,  [COLUMN_REASON] = REASON_WIDTH_MIN
	};
	int total = -1;
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		const int width = column == COLUMN_REASON
		                          ? 0
		                          : column_width(column, &view_state->snapshot, view_state->order.by_rates);
		widths[column] = width > least[column] ? width : least[column];
		total += widths[column] + (widths[column] > 0);
	}
	for (size_t i = 0; total > COLS && i < sizeof least_needed_first / sizeof *least_needed_first; i++) {
		const enum column column = least_needed_first[i];
		if (column != view_state->order.column) {
			total -= widths[column] + (widths[column] > 0);
			widths[column] = 0;
		}
	}
}

static void put_cell(int y, int *x, enum column column, int width, attr_t attributes, const char *text)
{
	if (width == 0)
		return;
	put(y, *x + (column_styles[column].is_number ? width - text_width(text) : 0), attributes, text);
	*x += width + 1;
}

static void draw_summary(const struct view_state *view_state)
{
	char line[160];
	size_t counts[STATS_PATH_COUNT];
	snapshot_count_paths(&view_state->snapshot, counts);
	snprintf(line, sizeof line, "shunt stat: %zu shm, %zu rdma, %zu tcp, %zu udp; %s by %s%s", counts[STATS_SHM],
	         counts[STATS_RDMA], counts[STATS_TCP], counts[STATS_UDP],
	         view_state->order.by_rates ? "rates" : "totals", column_styles[view_state->order.column].name,
	         view_state->order.is_reversed ? ", reversed" : "");
	put(0, 0, A_BOLD, line);
}

static void draw_titles(const struct order *order, const int widths[COLUMN_COUNT])
{
	char title[QUANTITY_MAX];
	int x = 0;
	mvhline(1, 0, ' ' | A_REVERSE, COLS);
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		snprintf(title, sizeof title, "%s%s", column == order->column ? "*" : "",
		         column_title(column, order->by_rates));
		put_cell(1, &x, column, widths[column], A_REVERSE, title);
	}
}

static void draw_row(const struct view_state *view_state, long index, const int widths[COLUMN_COUNT])
{
	const struct row *row = snapshot_row(&view_state->snapshot, (size_t)index);
	const attr_t plain = index == view_state->selected ? A_BOLD | A_UNDERLINE : A_NORMAL;
	const attr_t of_path = is_coloured ? COLOR_PAIR(row_is_fast(row) ? PAIR_FAST : PAIR_SLOW) : A_NORMAL;
	const int y = HEAD_LINES + (int)(index - view_state->top);
	struct quantity_text room;
	int x = 0;
	mvhline(y, 0, ' ' | plain, COLS);
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		put_cell(y, &x, column, widths[column], column == COLUMN_PATH ? plain | of_path : plain,
		         column_text(column, row, view_state->order.by_rates, &room));
}

/* Draws the selected row's addresses and reason in full, since a narrow screen leaves out those columns. */
static void draw_detail(const struct row *row)
{
	char line[sizeof *row];
	struct quantity_text room;
	snprintf(line, sizeof line, "%s %s to %s is on %s:", face_names[row->face],
	         column_text(COLUMN_LOCAL, row, false, &room), column_text(COLUMN_PEER, row, false, &room),
	         stats_path_names[row->path]);
	put(LINES - 3, 0, A_BOLD, line);
	snprintf(line, sizeof line, "%s%s%s", row->reason, row_remedy(row) ? "; " : "",
	         row_remedy(row) ? row_remedy(row) : "");
	put(LINES - 2, 0, A_NORMAL, line);
}

static void draw_foot(const struct view_state *view_state)
{
	char line[160];
	const size_t unreadable = view_state->snapshot.warnings.count;
	if (view_state->snapshot.rows.count && !view_state->shows_processes)
		draw_detail(snapshot_row(&view_state->snapshot, (size_t)view_state->selected));
	int used = view_state->shows_processes
	                   ? snprintf(line, sizeof line, "q quit  p connections  arrows scroll")
	                   : snprintf(line, sizeof line, "q quit  < > sort  r reverse  t %s  p processes",
	                              view_state->order.by_rates ? "totals" : "rates");
	if (unreadable)
		snprintf(line + used, sizeof line - (size_t)used, "  (%zu unreadable: see shunt stat)", unreadable);
	mvhline(LINES - 1, 0, ' ' | A_REVERSE, COLS);
	put(LINES - 1, 0, A_REVERSE, line);
}

static long within(long value, long least, long most)
{
	value = value > most ? most : value;
	return value < least ? least : value;
}

/* *line counts the lines from that of the title, and is negative for those that have scrolled away. */
static void draw_line(const char *text, bool is_title, void *line)
{
	const long y = 1 + (*(long *)line)++;
	if (y >= 1 && y < LINES - 1)
		put((int)y, 0, is_title ? A_REVERSE : A_NORMAL, text);
}

static void draw_processes(struct view_state *view_state)
{
	char title[80] = "shunt stat: totals of processes";
	const double share = totals_fast_share(&view_state->snapshot);
	long line = LINES; /* a first pass, below the screen, only counts */
	totals_as_text(&view_state->snapshot, draw_line, &line);
	view_state->selected = within(view_state->selected, 0, line - LINES - (LINES - 2));
	line = -view_state->selected;
	erase();
	if (share >= 0)
		snprintf(title + strlen(title), sizeof title - strlen(title),
		         "; %.1f%% of their bytes went by shm or rdma", share);
	put(0, 0, A_BOLD, title);
	totals_as_text(&view_state->snapshot, draw_line, &line);
	draw_foot(view_state);
	refresh();
}

static void draw_connections(struct view_state *view_state)
{
	const long count = (long)view_state->snapshot.rows.count, page = screen_page();
	int widths[COLUMN_COUNT];
	view_state->selected = within(view_state->selected, 0, count - 1);
	view_state->top =
		within(within(view_state->top, view_state->selected - page + 1, view_state->selected), 0, count - page);
	lay_out(view_state, widths);
	erase();
	draw_summary(view_state);
	draw_titles(&view_state->order, widths);
	for (long index = view_state->top; index < count && index < view_state->top + page; index++)
		draw_row(view_state, index, widths);
	if (count == 0)
		put(HEAD_LINES, 0, A_NORMAL, "No connections yet.");
	if (LINES > HEAD_LINES + FOOT_LINES)
		draw_foot(view_state);
	refresh();
}

void screen_draw(struct view_state *view_state)
{
	if (view_state->shows_processes)
		draw_processes(view_state);
	else
		draw_connections(view_state);
}
