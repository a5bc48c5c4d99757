//! What the command asks of Slurm.
