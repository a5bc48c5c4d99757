/* Keeps the code of an accepted job's verdict on a few neighbouring pages. The controller calls the hook with cold
 * caches, and fetching that code is much of its time. A pattern that matches nothing does no harm.
 */
SECTIONS {
	.text.verdict : {
		*(.text.job_submit .text.*3ffi7request10submission* .text.*3ffi6values4text*)
		*(.text._*4time*7Instant* .text._*4time*8Timespec* .text._*15from_utf8_lossy* .text._*15to_string_lossy* .text._*Utf8Chunks*Iterator*)
		*(.text.bursar_read_description .text.read_arguments .text.bursar_read_call .text.bursar_thread .text.bursar_partitions_changed)
		*(.text._*9admission9Admission7examine* .text._*9admission7request7Request* .text._*3job6folded* .text._*8accounts8Accounts2id*)
		*(.text._*6sizing6Sizing* .text._*6Demand4used* .text._*6Demand12fewest_nodes* .text._*3fit12keep_fitting* .text._*3fit8obstacle*)
		*(.text._*5Terms3fix* .text._*5Terms6charge*)
		*(.text._*9admission9Admission4fund* .text._*5funds5check* .text._*6claims5Claim5enter* .text._*5books5Books5c*)
		*(.text._*office..Office$GT$6submit* .text._*office..Office$GT$6answer* .text._*Description5reply*)
		*(.text._*drop_in_place*admission..request..* .text._*drop_in_place*admission..Offer* .text._*drop_in_place*rules..Step*)
		*(.text._*drop_in_place*job..s* .text._*drop_in_place*Vec*Millionths* .text._*drop_in_place*hooks..Answer*)
		*(.text._*9hashbrown3map*3get17*)
		/* What only some sites or jobs need. */
		*(.text.__divti3 .text._*12u128_div_rem* .text._*9admission5rules5apply* .text._*4expr4tree* .text._*5terms5Terms*)
		*(.text._*3job6sizing* .text._*3job9resources10GresCounts* .text._*9admission3fit* .text._*9admission9Admission*)
	}
} INSERT BEFORE .text;
