/* Gathers gcov's counters on pages of their own, for counters.c to replace. */
SECTIONS
{
	.counters (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE))
	{
		HIDDEN(counters_start = .);
		*(.bss.__gcov0.*)
		. = ALIGN(CONSTANT(MAXPAGESIZE));
		HIDDEN(counters_end = .);
	}
}
INSERT BEFORE .bss;
