"""The demo page as a Hugging Face Space. The Space's variable MODEL names the model."""

import os

from optimus_hf import LatentSpace, launch_demo

launch_demo(
    LatentSpace.from_pretrained(os.environ.get("MODEL") or None),
    host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"),  # a Space sets this to 0.0.0.0
    port=int(os.environ.get("GRADIO_SERVER_PORT", "7860")),
)
