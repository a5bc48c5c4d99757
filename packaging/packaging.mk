# Installing, packages, and the Slurm releases.
