"""The five lobes, from the fissures and from the vessel-free zones beside them."""
