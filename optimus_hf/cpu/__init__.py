"""Quicker or leaner ways to compute the same thing on a CPU. `OPTIMUS_HF_CPU_TUNING=0` turns them all off."""
