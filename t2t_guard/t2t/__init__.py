"""All that knows tensor2tensor."""
