"""PCR-CA: ID and semantic vectors under dual attention, trained jointly with the codebook."""
