"""Quicker or leaner ways to compute the same thing on a CPU. `OPTIMUS_HF_CPU_TUNING=0` turns them all off.

Where the package's speed comes from, here and elsewhere:

- All jobs: batches of similar length, and fused attention and GELU.
- Training and scoring: logits only for scored positions. On a CPU, the softmax in pieces that fit the cache.
- Training: fused AdamW, and logged sums that stay on the device.
- bfloat16 training on a CPU: plain attention, whose backward pass is quicker there than the fused one's, and frozen
  weights cast once a run.
- Decoding: the key/value cache, and z projected, and its move read, once a call. On a CPU, finished rows are dropped.
- float32 inference on a CPU: oneDNN in place of MKL, for the shapes where it is quicker (measured on AMD only).
- Recurrent models: one call to `nn.LSTM` for a teacher-forced batch, and a state that `generate` carries forward.
- Commands: no garbage collection during the imports.
"""
