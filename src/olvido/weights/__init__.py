"""LoRA adapters: training them, unlearning from them, and measuring what they hold."""
