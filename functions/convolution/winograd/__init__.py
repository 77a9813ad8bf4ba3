"""Winograd's F(2×2, 3×3): each 2×2 *cell* of results from a 4×4 patch, with 16 multiplications in place of 36.

With d a patch and g a filter, the cell is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, where

    Bᵀ = [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]]
    G  = [[1, 0, 0], [1/2, 1/2, 1/2], [1/2, -1/2, 1/2], [0, 0, 1]]
    Aᵀ = [[1, 1, 1, 0], [0, 1, -1, -1]]

Summed over the channels, each of the 16 products is a matrix product. Its operands lie in 16 *planes*.

A volume is a stack of images, each of which reads several images of the input as if they were more channels.
"""
