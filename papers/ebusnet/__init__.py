"""ENet and EBUSNet: lymph nodes in multimodal endobronchial ultrasound."""
