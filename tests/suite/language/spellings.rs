//! `bursar quote` against sbatch itself: a rule prints what it sees of each job, and both must print the same.

use crate::support::Said;
use crate::support::cluster::Cluster;

pub fn echo() -> String {
    let values = "account partition qos user uid name nodes cpus tasks gpus gpu_type memory time_limit time_min \
                  array_tasks exclusive requeue features licenses comment work_dir exclude nodelist mail_user \
                  arguments argument_bytes interactive all_memory dependency nice mail_type switches threads_per_core core_spec";
    let given = "account partition qos nodes cpus gpus memory time_limit gpus_per_node gpus_per_task memory_per_cpu gres \
                 gpu_type dependency begin nice mail_type switches threads_per_core core_spec";
    let values = values.split_whitespace().map(|name| format!("{name}={{{name}}} "));
    let given = given.split(' ').map(|name| format!("{{if(given({name}), \"+{name}\", \"\")}}"));
    let begin = "{if(begin > now + 400d, begin, date + 1d * round((begin - now) / 1d))}";
    format!("[[rule]]\nwarn = 'seen: {begin} {}'\n", values.chain(given).collect::<String>())
}

fn seen(said: &Said) -> Vec<String> {
    let lines = said.err.lines().chain(said.out.lines());
    lines.filter_map(|line| Some(line.split_once("seen: ")?.1.trim().into())).collect()
}

const COMMAND_LINES: &[&str] = &[
    "",
    "-A B -p serial -q long -J x -t 90",
    "-Ab -pserial -qlong -Jx -t90:30",
    "--account b --partition=serial --acc=a --time 1:30:05",
    "--time=0-3 --time-min=0-2:04 --no-requeue",
    "-HOn4 -t1 -t 2",
    "-N2",
    "-N1-2 -n2",
    "-N2 -n1",
    "--nodes 2 --ntasks-per-node=4 -c2",
    "--tasks-per-node=3",
    "-n200",
    "--mincpus=6",
    "-w c[1-2]",
    "-x c2 -D /usr/lib --mail-user=x@example.org --comment='a b'",
    "--mem=3g",
    "--mem 2048KB",
    "--mem=0",
    "--mem-per-cpu=1G -c3",
    "--exclusive",
    "--exclusive=user",
    "-N1 --sockets-per-node=2 --cores-per-socket=3",
    "-B 2:2",
    "-N2 --hint=nomultithread",
    "-a 0-99:2%5",
    "--array=1,3,5-7",
    "-C 'ib&new' -L matlab:2,work",
    "-p booster --gres=gpu",
    "-p booster --gres=gpu:a100:2 -N2",
    "-p booster --gres=gpu:2 --gres=none",
    "-p booster -G6",
    "-p booster --gpus=a100:2 --mem-per-gpu=10G",
    "-p booster --gpus-per-node=2 -N2",
    "-p booster --gpus-per-task=1 -n3",
    "-p booster --gpus-per-socket=2 --sockets-per-node=1",
    "-p booster --cpus-per-gpu=8 --gres=gpu:2",
    "-p booster --gpus=2 --ntasks-per-gpu=3",
    "-p booster,dcgp -n2",
    "-k --nice=5 -d singleton --export=NONE --signal=B:USR1@60 -m block -vv",
    "--nice --switches=2@5 --threads-per-core=1 --mail-type=all,time_limit_80",
    "--nice=0 --mail-type=END,NONE -S0",
    "--mail-type=END,whenever -b now+3days",
    "--begin=2099-01-20T12:34:56",
    "--begin=01/20/68",
    "--begin=2001-01-01",
    "--begin=0229",
    "--begin=2099-04-31",
    "--begin=soon",
    "--begin=afternoon",
    "--mail-type=BEGIN --mail-type=END",
    "--mail-type=BEGIN --mail-type=NONE",
    "--mail-type=whenever",
    "--nice=3000000000",
    "--time=1h",
    "--mem=1.5G",
    "-n0",
    "-N2-1",
    "--exclusive=yes",
    "--mem=1G --mem-per-cpu=1G",
    "--no-such-option",
];

/// Variables, the lines of a script, and the words before and after its name.
const SCRIPTS: &[(&str, &str, &str, &str)] = &[
    ("", "#SBATCH -A b -n 4\n\n# note\n#SBATCH --time=5 # -t 6\n#SBATCH-c2", "", "one 'two words' -n9"),
    ("", "##SBATCH -n9\n #SBATCH -n8\n# SBATCH -n7\n#sbatch -n6\ntrue\n#SBATCH -n5", "", ""),
    ("", "#SBATCH -J \"a #b\" --comment=c\\#d'e f'#g", "", ""),
    ("", "#SBATCH -n2 -t5\n#SBATCH -n3", "-t6", ""),
    ("", "#SBATCH -p booster --gres=gpu:2", "--gres=none", ""),
    ("SBATCH_ACCOUNT=b SBATCH_TIMELIMIT=7 SBATCH_QOS=long", "#SBATCH -A a -t5", "-q normal", ""),
    ("SBATCH_PARTITION=booster SBATCH_GPUS=2 SBATCH_EXCLUSIVE=", "", "", ""),
    ("SBATCH_REQ_SWITCH=3", "#SBATCH --nice=4 --mail-type=FAIL", "--nice=5", ""),
    ("", "#SBATCH --mail-type=FAIL\n#SBATCH --mail-type=BEGIN", "--mail-type=END", ""),
    ("SBATCH_MEM_PER_CPU=1G", "#SBATCH --mem=5G", "", ""),
    ("", "#SBATCH --mem=5G", "--mem-per-cpu=1G", ""),
    ("", "#SBATCH -n = 4", "", ""),
    ("", "#SBATCH -J 'open", "", ""),
    ("", "#PBS -l nodes=2", "--ignore-pbs", ""),
];

pub fn quote_reads_a_job_as_sbatch_does(cluster: &Cluster) {
    let mut differences = Vec::new();
    let mut compare = |variables: &str, words: &str| {
        let [real, quoted] = ["sbatch -H", "bursar quote"]
            .map(|program| cluster.run("user1", &format!("env {variables} {program} {words}")));
        if seen(&real) != seen(&quoted)
            || (real.code == 0) != (quoted.code == 0)
            || (real.code == 0) == seen(&real).is_empty()
        {
            differences.push(format!("{variables} {words}\n{}{}{}", real.err, quoted.err, seen(&quoted).concat()));
        }
    };
    COMMAND_LINES.iter().for_each(|options| compare("", &format!("{options} --wrap true")));
    for (index, (variables, lines, before, after)) in SCRIPTS.iter().enumerate() {
        cluster.write(&format!("jobs/{index}.sh"), format!("#!/bin/sh\n{lines}\n"));
        compare(variables, &format!("{before} jobs/{index}.sh {after}"));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));

    // sbatch spells these lists anew, so only their counts are alike.
    for (list, nodes) in [("c1,", 1), ("c1,c1", 1), ("c1 c2", 2)] {
        for program in ["sbatch -H", "bursar quote"] {
            cluster.run("user1", &format!("{program} -w '{list}' --wrap true")).says(&format!(" nodes={nodes} "));
        }
    }

    // Older releases refuse this line.
    cluster.write("jobs/space.sh", "#!/bin/sh\n#SBATCH --comment=c\\ d\n");
    cluster.run("user1", "bursar quote jobs/space.sh").says("comment=c d ");

    // What each component of a heterogeneous job inherits.
    cluster.write("jobs/parts.sh", "#!/bin/sh\n#SBATCH -A b -t5 -n2 --mem=1G -p serial\n#SBATCH hetjob\n#SBATCH -c3\n");
    let job = cluster.run("user1", "sbatch --parsable -H -N1 jobs/parts.sh").ok();
    let parts = cluster.root(&format!("squeue -h -j {job} -S i -o '%a %l %C %m %P'"));
    assert_eq!(parts, "b 5:00 2 1G serial\nb 5:00 3 1G dcgp");
    let quote = cluster.run("user1", "bursar quote -N1 jobs/parts.sh");
    quote
        .says("component 0: 1 node with 2 CPUs, 1G of memory on serial, for 0:05:00")
        .says("component 1: 1 node with 3 CPUs, 1G of memory on dcgp, for 0:05:00");
}
