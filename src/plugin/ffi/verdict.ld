/* Keeps the code of an accepted job's verdict on a few neighbouring pages. The controller calls the hook with cold
 * caches, and fetching that code takes much of the hook's time. docs/benchmarks.md says what this gains.
 *
 * The patterns match mangled names, and never a function that is marked #[cold]. One that matches nothing does no harm.
 */
SECTIONS {
	.text.verdict : {
		/* Every job takes this path. */
		*(.text.job_submit .text._*3ffi7request10submission* .text._*3ffi6values4text* .text._*Description5reply*)
		*(.text._*4time*7Instant* .text._*4time*8Timespec* .text._*15from_utf8_lossy* .text._*15to_string_lossy* .text._*Utf8Chunks*Iterator*)
		*(.text._*5hooks6submit* .text._*PluginState$GT$8catch_up* .text._*PluginState$GT$12read_changes* .text._*11PluginState6moment*)
		*(.text._*9Admission7examine* .text._*9Admission16examine_as_it_is* .text._*Admission$GT$9begin_day* .text._*5Books17next_period_start* .text._*8Identity9later_day* .text._*7Request3new* .text._*Admission$GT$9partition* .text._*3job6folded* .text._*8Accounts2id*)
		*(.text._*6sizing5plain* .text._*3fit15take_alternates* .text._*3fit5admit* .text._*3fit12keep_fitting* .text._*3fit8obstacle*)
		*(.text._*7Request5price* .text._*Admission$GT$5terms* .text._*Admission$GT$5facts* .text._*5Terms3new* .text._*5Terms6charge* .text._*5Terms7accrued*)
		*(.text._*PluginState$GT$4fund* .text._*PluginState$GT$12without_jobs* .text._*9Admission4fund* .text._*5funds5check*)
		*(.text._*6Review11paid_offers* .text._*5Books5c* .text._*6Budget8standing* .text._*6Budget7funding* .text._*5Entry6limits*)
		*(.text._*5Books7funding* .text._*5Books16entries_limiting* .text._*5Entry9budget_of*)
		*(.text._*6Review8hold_key* .text._*5books10change_own* .text._*7Tariffs17fixed_site_factor*)
		*(.text._*5hooks6answer* .text._*Admission$GT$8conclude* .text._*7journal7bounded* .text._*12VerdictEvent3new* .text._*7Journal3add*)
		*(.text._*PluginState$GT$5claim* .text._*6Claims3add* .text._*5Claim5enter*)
		*(.text._*drop_in_place*admission..request..* .text._*drop_in_place*admission..review..* .text._*drop_in_place*rules..Step*)
		*(.text._*drop_in_place*job..s* .text._*drop_in_place*Vec*Millionths* .text._*drop_in_place*hooks..Answer* .text._*drop_in_place*SmallVec*CompactString$C$u64*)
		*(.text._*9hashbrown3map*3get17*)
		/* Only some sites or jobs need the rest: rules, rates, defaults from accounting, GPUs and mixed nodes. */
		*(.text.__divti3 .text._*12u128_div_rem* .text._*9admission5rules5apply* .text._*7Request5facts* .text._*4expr4tree*)
		*(.text._*6Rights7look_up* .text._*3ffi10accounting11association* .text._*3ffi10accounting*Directory* .text._*3ffi6values*)
		*(.text._*7request11bound_texts* .text._*9admission10time_limit* .text._*8spelling4gres* .text._*6Placer5place* .text._*8spelling5whole*)
		*(.text._*6sizing7dearest* .text._*3job9resources10GresCounts* .text._*5terms5Terms*)
		*(.text._*SplitInternal*4next* .text._*raw_vec*11finish_grow* .text._*__rdl_* .text._*__rust_*alloc .text._*no_alloc_shim*)
		/* Jobs that need the search take the longest path. */
		*(.text._*3job6sizing*)
	}
} INSERT BEFORE .text;
