import os

# Set before torch loads. Its idle threads would otherwise spin, and take the CPUs from the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
