/* Keeps the code of an accepted job's verdict on a few neighbouring pages. The controller calls the hook with cold
 * caches, and fetching pages that lie far apart is much of its time. A pattern that matches nothing does no harm.
 */
SECTIONS {
	.text.verdict : {
		*(.text.job_submit .text.*6bursar6plugin3ffi7request* .text.*6bursar6plugin3ffi6values4text*)
		*(.text.bursar_read_description .text.bursar_read_call .text.bursar_thread .text.bursar_partitions_changed)
		*(.text._*office..Office$GT$6submit* .text._*office..Office$GT$6answer* .text._*6claims6Claims3add*)
		*(.text._*9admission4Desk* .text._*9admission7request7Request* .text._*9admission3fit* .text._*9admission5funds5check*)
		*(.text._*9admission5rules5apply* .text._*4expr4tree* .text._*8accounts8Accounts2id* .text._*7tariffs7Tariffs9partition*)
		*(.text._*3job6sizing* .text._*3job6folded* .text._*3job9resources10GresCounts* .text._*5terms5Terms* .text._*5books5Books5claim*)
		*(.text._*drop_in_place*bursar..admission* .text._*drop_in_place*bursar..job..s* .text._*drop_in_place*terms..Terms*)
		*(.text._*4time*7Instant* .text._*4time*8Timespec* .text._*15from_utf8_lossy* .text._*15to_string_lossy* .text._*Utf8Chunks*)
		*(.text.__divti3 .text._*12u128_div_rem*)
	}
} INSERT BEFORE .text;
